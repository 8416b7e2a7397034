package cli

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
)

const (
	// quietTime spares a quick read the flicker of a progress line.
	quietTime = 500 * time.Millisecond
	eraseLine = "\r\x1b[K"
)

// progress keeps one line on a terminal up to date while long lists are read.
type progress struct {
	mutex   sync.Mutex
	out     io.Writer
	started time.Time
	shown   bool
}

func newProgress(out io.Writer, terminal render.Terminal) *progress {
	if !terminal.Interactive {
		return &progress{}
	}
	return &progress{out: out, started: time.Now()}
}

func (p *progress) show(resource string, items int) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.out != nil && time.Since(p.started) > quietTime {
		fmt.Fprintf(p.out, "%sReading %s: %d", eraseLine, render.Clean(resource), items)
		p.shown = true
	}
}

// stop clears the line for good, before anything else is printed.
func (p *progress) stop() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.shown {
		fmt.Fprint(p.out, eraseLine)
	}
	p.out, p.shown = nil, false
}
