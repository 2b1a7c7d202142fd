package userspace

import (
	"errors"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/config/nginx"
	"github.com/cutwater/cutwater/userspace/internal/config/nginx/syntax"
)

// ImportNginx translates nginx's configuration file, whose relative paths start at prefix or else at its
// own folder. It returns a configuration and what could not be carried over. A mistake in nginx's syntax is
// a ConfigError.
func ImportNginx(file, prefix string) (configuration []byte, left ConfigError, err error) {
	result, err := nginx.Import(file, prefix)
	if mistake, found := errors.AsType[*syntax.Error](err); found {
		return nil, nil, ConfigError{{Position: config.Position{File: mistake.File, Line: mistake.Line}, Message: mistake.Message}}
	}
	if err != nil {
		return nil, nil, err
	}
	return result.YAML, result.Left, nil
}
