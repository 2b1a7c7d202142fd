// Package top shows a daemon's traffic, live on a terminal or as one frame.
//
// It needs version 2 of bubbletea. Version 1 asks the terminal for its colours while the package
// initialises, which every command of this binary would wait for.
package top

import (
	"context"
	"errors"
	"os"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/cutwater/cutwater/userspace"
)

const (
	interval = time.Second
	// patience is longer than the daemon waits for a silent engine.
	patience = 5 * time.Second
	// framesPerSecond is how often bubbletea looks for a change to draw.
	framesPerSecond = 10

	standardWidth, standardHeight = 80, 24
)

// A Source gives one reading of the daemon.
type Source func(context.Context) (userspace.Overview, error)

// A reading is a source's answer, and when it was asked for.
type reading struct {
	userspace.Overview
	at  time.Time
	err error
}

func (source Source) read(ctx context.Context) reading {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	r := reading{at: time.Now()}
	r.Overview, r.err = source(ctx)
	return r
}

// Frame returns one screen of 80 by 24 as plain text. It takes a second, to measure the rates.
func Frame(ctx context.Context, source Source) (string, error) {
	var h history
	if h.add(source.read(ctx)); h.failure == nil {
		time.Sleep(interval)
		h.add(source.read(ctx))
	}
	if h.failure != nil {
		return "", h.failure
	}
	return ansi.Strip(h.draw(standardWidth, standardHeight, "")), nil
}

// Run takes over the terminal until the user quits. It outlasts the daemon, and waits for the next.
func Run(ctx context.Context, source Source) error {
	m := &model{read: func() tea.Msg { return source.read(ctx) }, plain: os.Getenv("NO_COLOR") != ""}
	_, err := tea.NewProgram(m, tea.WithContext(ctx), tea.WithFPS(framesPerSecond)).Run()
	if errors.Is(err, tea.ErrInterrupted) {
		return nil
	}
	return err
}

type model struct {
	history
	read          tea.Cmd
	plain         bool
	width, height int
}

func (m *model) Init() tea.Cmd { return m.read }

func (m *model) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	switch message := message.(type) {
	case reading: // each asks for the next, so a slow daemon never has two questions waiting
		m.add(message)
		return m, tea.Tick(time.Until(message.at.Add(interval)), func(time.Time) tea.Msg { return m.read() })
	case tea.WindowSizeMsg:
		m.width, m.height = message.Width, message.Height
	case tea.KeyPressMsg:
		switch message.String() {
		case "q", "esc", "ctrl+c":
			return m, tea.Quit
		case "ctrl+z":
			return m, tea.Suspend
		}
	}
	return m, nil
}

func (m *model) View() tea.View {
	screen := m.draw(m.width, m.height, "q quits")
	if m.plain {
		screen = ansi.Strip(screen)
	}
	view := tea.NewView(screen)
	view.AltScreen = true
	return view
}
