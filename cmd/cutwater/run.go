package main

import (
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/userspace"
)

const defaultConfig = "/etc/cutwater/cutwater.yaml"

func runCommands() []*cli.Command {
	return []*cli.Command{{
		Name:        "run",
		Usage:       "run the appliance in the foreground",
		Description: "SIGHUP reloads the file. SIGTERM and SIGINT drain and exit; pinned programs keep filtering.",
		Flags: []cli.Flag{
			configFlag(defaultConfig, "the configuration `FILE`"),
			switchFlag("early", "at boot: only filter, until a daemon serves"),
			&cli.StringFlag{Name: "listen", Usage: "with no file: listen on `ADDR`, such as :8080"},
			&cli.StringFlag{Name: "to", Usage: "with no file: proxy to `URL`, such as http://127.0.0.1:3000"},
			&cli.StringFlag{Name: "interface", Usage: "with no file: filter `NIC` until exit"},
			&cli.StringFlag{Name: "log-format", EnvVars: []string{"CUTWATER_LOG_FORMAT"}, Value: "text", Usage: "log in this `FORMAT`: text or json"},
			&cli.StringFlag{Name: "log-level", EnvVars: []string{"CUTWATER_LOG_LEVEL"}, Value: "info", Usage: "log from this `LEVEL` up: debug, info, warn or error"},
		},
		Action: run,
	}, {
		Name:  "check",
		Usage: "validate a configuration file, changing nothing",
		Flags: []cli.Flag{
			configFlag(defaultConfig, "the configuration `FILE`"),
			&cli.StringFlag{Name: "as", Usage: "resolve relative paths as if the file stood at `PATH`"},
			jsonFlag(),
		},
		Action: check,
	}, schemaCommand(), {
		Name:  "reload",
		Usage: "apply the daemon's configuration file, whole or not at all",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "confirm-within", Usage: "roll back unless confirm follows within `DURATION`"},
			switchFlag("force", "even if the file was rolled back, or would cut off SSH"),
			jsonFlag(),
		},
		Action: reload,
	}, {
		Name:   "confirm",
		Usage:  "keep what reload --confirm-within applied",
		Action: confirm,
	}, upgradeCommand(), {
		Name:   "engine",
		Usage:  "serve connections for the supervisor that started this process",
		Hidden: true,
		Action: func(*cli.Context) error { return userspace.RunEngine() },
	}}
}

func run(c *cli.Context) error {
	ctx, stop := signal.NotifyContext(c.Context, syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	logger, flush, err := userspace.StartLog(c.String("log-format"), c.String("log-level"))
	if err != nil {
		return usageError{err}
	}
	defer flush()
	switch fromFile := !c.IsSet("listen") && !c.IsSet("to") && !c.IsSet("interface"); {
	case fromFile && c.Bool("early"):
		return appliance(c).FilterEarly(ctx, c.String("config"), logger)
	case c.Bool("early"):
		return misuse(c, "--early takes its firewall from a file")
	case fromFile:
		return appliance(c).Run(ctx, c.String("config"), logger)
	case c.IsSet("config"):
		return misuse(c, "give either -c, or --listen and --to")
	case !c.IsSet("listen") || !c.IsSet("to"):
		return misuse(c, "running with no file needs both --listen and --to")
	}
	return appliance(c).RunProxy(ctx, c.String("listen"), c.String("to"), c.String("interface"), logger)
}

func check(c *cli.Context) error {
	result, invalid := userspace.Check(c.String("config"), c.String("as"))
	for _, warning := range result.Warnings {
		warn(c, warning.String())
	}
	err := show(c, result, func(p *page, result userspace.CheckResult) {
		if result.Valid {
			p.line("%s is valid", result.File)
		}
	})
	if invalid != nil {
		return invalid
	}
	return err
}
