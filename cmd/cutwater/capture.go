package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace"
)

func captureCommand() *cli.Command {
	return &cli.Command{
		Name:        "capture",
		Usage:       "sample the packets that XDP drops, which tcpdump cannot see",
		Description: "A terminal gets a line for each packet. A file or a pipe gets pcapng, with the reason in each packet's comment.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "write", Aliases: []string{"w"}, Usage: "write pcapng to `FILE`, or with - to standard output"},
			&cli.StringFlag{Name: "reason", Usage: "only drops for `REASON`: " + strings.Join(loader.DropReasons(), ", ")},
			&cli.StringFlag{Name: "count", Usage: "stop after `N` packets", DefaultText: "at Ctrl-C"},
		},
		Action: capture,
	}
}

func capture(c *cli.Context) error {
	reason, err := parseFlag(c, "reason", parseDropReason)
	if err != nil {
		return err
	}
	count, err := parseFlag(c, "count", parseCount)
	if err != nil {
		return err
	}
	if c.String("write") == "-" && isTerminal(os.Stdout) {
		return misuse(c, "pcapng is not for a terminal: pipe it to `tcpdump -nr -`, or leave out -w")
	}
	ctx, stop := signal.NotifyContext(c.Context, syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends a write that is stuck
	// The capture starts first, so that a failure leaves an existing file alone.
	samples, err := appliance(c).Capture(ctx, reason)
	if err != nil {
		return err
	}
	defer samples.Close()
	output, err := openSampleWriter(c.String("write"))
	if err != nil {
		return err
	}
	fmt.Fprintln(c.App.ErrWriter, "capturing dropped packets; Ctrl-C stops")
	written, err := copySamples(ctx, output, samples, count)
	fmt.Fprintln(c.App.ErrWriter, "packets captured:", written)
	return errors.Join(err, output.Close())
}

// copySamples copies count samples or, if that is 0, all until ctx ends.
func copySamples(ctx context.Context, to sampleWriter, from userspace.Capture, count uint64) (written uint64, err error) {
	for ; count == 0 || written < count; written++ {
		sample, err := from.Next()
		if err == nil {
			err = to.write(sample)
		} else if ctx.Err() != nil {
			break
		}
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func openSampleWriter(path string) (sampleWriter, error) {
	switch {
	case path == "" && isTerminal(os.Stdout):
		return lineWriter{os.Stdout}, nil
	case path == "" || path == "-":
		return newPcapWriter(os.Stdout)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	return newPcapWriter(file)
}

func isTerminal(file *os.File) bool {
	_, err := unix.IoctlGetTermios(int(file.Fd()), unix.TCGETS)
	return err == nil
}

func parseDropReason(text string) (string, error) {
	known := loader.DropReasons()
	if !slices.Contains(known, text) {
		return "", fmt.Errorf("unknown reason %q%s; the reasons are %s", text, suggest(text, known), strings.Join(known, ", "))
	}
	return text, nil
}

func parseCount(text string) (uint64, error) {
	count, err := strconv.ParseUint(text, 10, 64)
	if err != nil || count == 0 {
		return 0, fmt.Errorf("%q is not a number of packets, such as 100", text)
	}
	return count, nil
}
