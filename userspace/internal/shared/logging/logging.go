// Package logging is a daemon process's own log. Nobody who logs waits for standard error, and no
// message repeats without bound.
package logging

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
)

// The variables that carry the settings to the engine, and across an exec.
const (
	FormatVariable = "CUTWATER_LOG_FORMAT"
	LevelVariable  = "CUTWATER_LOG_LEVEL"
)

var levels = map[string]slog.Level{
	"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError,
}

// Settings choose a log's lines and their form. An empty one takes its default.
type Settings struct{ Format, Level string }

// Inherited returns what the process that started this one has bequeathed.
func Inherited() Settings { return Settings{os.Getenv(FormatVariable), os.Getenv(LevelVariable)} }

// Bequeath leaves the settings to every program that this process starts or becomes.
func (s Settings) Bequeath() error {
	return errors.Join(os.Setenv(FormatVariable, s.Format), os.Setenv(LevelVariable, s.Level))
}

// Start returns the process's log on standard error, with these attributes on each line. It also
// becomes the default logger, which libraries use. Call Flush before an exit or an exec.
func Start(settings Settings, attributes ...any) (*slog.Logger, error) {
	logger, err := open(os.Stderr, settings, attributes...)
	if err != nil {
		return nil, err
	}
	signal.Ignore(syscall.SIGPIPE) // a reader that has left is no reason to drop clients
	slog.SetDefault(logger)
	return logger, nil
}

// Flush waits, for a second at most, until what was logged is written. It does nothing to a logger
// that is not from Start.
func Flush(logger *slog.Logger) {
	if h, ours := logger.Handler().(throttled); ours {
		h.throttle.endPeriod()
		h.queue.flush()
	}
}

func open(output io.Writer, settings Settings, attributes ...any) (*slog.Logger, error) {
	level, known := levels[cmp.Or(settings.Level, "info")]
	if !known {
		return nil, fmt.Errorf("the log level %.40q is not debug, info, warn or error", settings.Level)
	}
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: spellOut}
	var format func(io.Writer) slog.Handler
	switch settings.Format {
	case "", "text":
		format = func(w io.Writer) slog.Handler { return slog.NewTextHandler(w, options) }
	case "json":
		format = func(w io.Writer) slog.Handler { return slog.NewJSONHandler(w, options) }
	default:
		return nil, fmt.Errorf("the log format %.40q is not text or json", settings.Format)
	}
	lines := newQueue(output, slog.New(format(output)).With(attributes...))
	plain := slog.New(format(lines)).With(attributes...)
	return slog.New(throttled{plain.Handler(), newThrottle(plain), lines}), nil
}

// spellOut gives durations and addresses the same spelling in JSON as in text.
func spellOut(_ []string, attribute slog.Attr) slog.Attr {
	if kind := attribute.Value.Kind(); kind == slog.KindDuration || kind == slog.KindAny {
		if value, spells := attribute.Value.Any().(fmt.Stringer); spells {
			return slog.String(attribute.Key, fmt.Sprint(value))
		}
	}
	return attribute
}
