package demo

import (
	"fmt"
	"io"
	"strings"
)

// narrator prints numbered scenes.
type narrator struct {
	out    io.Writer
	scenes int
}

func (n *narrator) scene(format string, arguments ...any) {
	n.scenes++
	fmt.Fprintf(n.out, "\n%d. %s\n\n", n.scenes, fmt.Sprintf(format, arguments...))
}

// say prints lines under the current scene.
func (n *narrator) say(format string, arguments ...any) {
	for line := range strings.Lines(fmt.Sprintf(format, arguments...)) {
		fmt.Fprintln(n.out, strings.TrimRight("   "+line, " \n"))
	}
}
