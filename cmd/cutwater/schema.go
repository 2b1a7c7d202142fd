package main

import (
	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/userspace"
)

func schemaCommand() *cli.Command {
	return &cli.Command{Name: "schema", Usage: "print a JSON Schema of the configuration, for editors", Action: schema}
}

func schema(c *cli.Context) error {
	text, err := userspace.Schema()
	if err != nil {
		return err
	}
	_, err = c.App.Writer.Write(append(text, '\n'))
	return err
}
