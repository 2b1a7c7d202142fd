package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/internal/rpcwire"
	"github.com/cutwater/cutwater/protocols/rpc"
	"github.com/cutwater/cutwater/userspace"
)

const (
	rpcPingTimeout = 5 * time.Second
	rpcCallTimeout = 30 * time.Second
	// maxRPCBody leaves room in the payload for the call's timeout.
	maxRPCBody = rpcwire.MaxPayload - 4
)

func rpcCommands() []*cli.Command {
	flags := func(timeout time.Duration, own cli.Flag) []cli.Flag {
		return append(rpcTLSFlags(), own, &cli.StringFlag{Name: "timeout", Usage: "give up after `DURATION`, connecting included", DefaultText: timeout.String()})
	}
	return []*cli.Command{{
		Name:   "rpc",
		Usage:  "ping or call an RPC server",
		Action: func(c *cli.Context) error { return misuse(c, "rpc needs ping or call") },
		Subcommands: []*cli.Command{{
			Name:        "ping",
			Usage:       "time one ping",
			Description: "ADDR is " + rpcAddressForms + ".",
			ArgsUsage:   "ADDR",
			Flags:       flags(rpcPingTimeout, jsonFlag()),
			Action:      pingRPC,
		}, {
			Name:        "call",
			Usage:       "send standard input as a call's body, and write the answer's to standard output",
			Description: "ADDR is " + rpcAddressForms + ". METHOD is a number. Bodies pass as they are.",
			ArgsUsage:   "ADDR METHOD",
			Flags:       flags(rpcCallTimeout, switchFlag("one-way", "ask for no answer")),
			Action:      callRPC,
		}},
	}}
}

type rpcPong struct {
	Address string  `json:"address"`
	Seconds float64 `json:"seconds"`
}

func pingRPC(c *cli.Context) error {
	target, err := parseRPCTarget(c, rpcPingTimeout)
	if err != nil {
		return err
	}
	return target.use(c.Context, func(ctx context.Context, client *rpc.Client) error {
		start := time.Now()
		if err := client.Ping(ctx); err != nil {
			return err
		}
		return show(c, rpcPong{target.typed, time.Since(start).Seconds()}, func(p *page, pong rpcPong) {
			p.line("pong from %s in %.3f ms", pong.Address, 1000*pong.Seconds)
		})
	})
}

func callRPC(c *cli.Context) error {
	target, err := parseRPCTarget(c, rpcCallTimeout)
	if err != nil {
		return err
	}
	method, err := parseRPCMethod(c.Args().Get(1))
	if err != nil {
		return usageError{err}
	}
	body, err := io.ReadAll(io.LimitReader(c.App.Reader, maxRPCBody+1))
	if err != nil {
		return fmt.Errorf("read standard input: %w", err)
	}
	if len(body) > maxRPCBody {
		return usageError{fmt.Errorf("standard input is over %d bytes, the most that a call can carry", maxRPCBody)}
	}
	return target.use(c.Context, func(ctx context.Context, client *rpc.Client) error {
		if c.Bool("one-way") {
			if err := method.Notify(ctx, client, body); err != nil {
				return err
			}
			return client.Ping(ctx) // the pong shows that the server has read the request
		}
		answer, err := method.Call(ctx, client, body)
		if err != nil {
			return err
		}
		return writeRPCAnswer(c.App.Writer, answer)
	})
}

// writeRPCAnswer spares a terminal the bytes that it would obey. Anything else gets them exactly.
func writeRPCAnswer(output io.Writer, answer []byte) (err error) {
	if file, ok := output.(*os.File); ok && isTerminal(file) {
		_, err = fmt.Fprintf(output, "%q\n", answer)
	} else {
		_, err = output.Write(answer)
	}
	return err
}

func parseRPCMethod(text string) (rpc.Method[rpc.Raw, rpc.Raw], error) {
	digits, base := text, 10 // a leading zero does not mean octal
	if rest, hexadecimal := strings.CutPrefix(text, "0x"); hexadecimal {
		digits, base = rest, 16
	}
	number, err := strconv.ParseUint(digits, base, 32)
	if err != nil {
		return 0, fmt.Errorf("%q is not a method's number, from 0 to 4294967295", text)
	}
	return rpc.Method[rpc.Raw, rpc.Raw](number), nil
}

func parseRPCTarget(c *cli.Context, standard time.Duration) (rpcTarget, error) {
	target, err := parseOperand(c, parseRPCAddress)
	if err != nil {
		return target, err
	}
	timeout, err := parseFlag(c, "timeout", func(text string) (time.Duration, error) {
		timeout, err := userspace.ParseDuration(text)
		if err == nil && timeout <= 0 {
			err = errors.New("it must be more than zero")
		}
		return timeout, err
	})
	if err != nil {
		return target, err
	}
	target.timeout = cmp.Or(timeout, standard)
	return target, applyRPCTLSFlags(c, target.tls)
}
