package main

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/userspace"
)

// directoryFlags returns the flags that every command takes.
func directoryFlags() []cli.Flag {
	directory := func(name, variable, standard, holds string) cli.Flag {
		return &cli.StringFlag{Name: name, EnvVars: []string{variable}, DefaultText: standard, Usage: "the `DIR` of " + holds}
	}
	standard := userspace.DefaultAppliance()
	return []cli.Flag{
		directory("run-dir", "CUTWATER_RUN_DIR", standard.RunDir, "the control socket"),
		directory("state-dir", "CUTWATER_STATE_DIR", standard.StateDir, "bans and the last good configuration"),
		directory("pin-dir", "CUTWATER_PIN_DIR", standard.PinDir, "pinned links and maps"),
	}
}

// appliance returns the installation that the directory flags name.
func appliance(c *cli.Context) userspace.Appliance {
	standard := userspace.DefaultAppliance()
	return userspace.Appliance{
		RunDir:   cmp.Or(c.String("run-dir"), standard.RunDir),
		StateDir: cmp.Or(c.String("state-dir"), standard.StateDir),
		PinDir:   cmp.Or(c.String("pin-dir"), standard.PinDir),
	}
}

func switchFlag(name, usage string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
}

func jsonFlag() cli.Flag { return switchFlag("json", "print JSON") }

func configFlag(standard, usage string) cli.Flag {
	return &cli.StringFlag{Name: "config", Aliases: []string{"c"}, Value: standard, Usage: usage}
}

// parseFlag reads a string flag with parse, or gives the zero value if it is absent.
func parseFlag[T any](c *cli.Context, name string, parse func(string) (T, error)) (value T, err error) {
	if !c.IsSet(name) {
		return value, nil
	}
	if value, err = parse(c.String(name)); err != nil {
		return value, usageError{fmt.Errorf("--%s: %w", name, err)}
	}
	return value, nil
}

// parseOperand reads the first operand with parse.
func parseOperand[T any](c *cli.Context, parse func(string) (T, error)) (T, error) {
	value, err := parse(c.Args().First())
	if err != nil {
		return value, usageError{err}
	}
	return value, nil
}

// parseLifetime reads a duration that must not be zero, which elsewhere means for ever.
func parseLifetime(text string) (time.Duration, error) {
	lifetime, err := userspace.ParseDuration(text)
	if err == nil && lifetime <= 0 {
		err = fmt.Errorf("%q is no time at all; leave the flag out to ban until unbanned", text)
	}
	return lifetime, err
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%q is not a port from 1 to 65535", text)
	}
	return uint16(port), nil
}

func parseProtocol(text string) (string, error) {
	protocol := strings.ToLower(text)
	if _, err := strconv.ParseUint(protocol, 10, 8); err != nil && protocol != "tcp" && protocol != "udp" && protocol != "icmp" {
		return "", fmt.Errorf("%q is not tcp, udp, icmp or a protocol's number", text)
	}
	return protocol, nil
}

func parseAddress(text string) (netip.Addr, error) {
	prefix, err := userspace.ParsePrefix(text)
	if err != nil || !prefix.IsSingleIP() {
		return netip.Addr{}, fmt.Errorf("%q is not one IP address, such as 192.0.2.7 or 2001:db8::7", text)
	}
	return prefix.Addr(), nil
}
