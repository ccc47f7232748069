package cli

import (
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

const (
	progressDelay    = time.Second
	progressInterval = 200 * time.Millisecond
)

// progress is one status line on stderr. The usual progress bar packages link net/http, which hf-verify must not.
type progress struct {
	text  func() string // empty while there is nothing to show
	shown bool
}

// Progress starts a status line, in place of any earlier one, and returns the function that feeds it
// with the bytes done so far and their total (0 if unknown). That function is cheap and safe for concurrent use.
// The line appears on a terminal once the work passes a second.
func (e *Env) Progress(label string) func(done, total int64) {
	var bytesDone, bytesTotal atomic.Int64
	start := time.Now()
	e.startProgress(func() string {
		done, total := bytesDone.Load(), bytesTotal.Load()
		if done == 0 { // a filter that only waits for its input leaves the line to the one that works
			return ""
		}
		amount := humanize.Bytes(uint64(done))
		if total > 0 {
			amount += fmt.Sprintf(" of %s (%d%%)", humanize.Bytes(uint64(total)), done*100/total)
		}
		return fmt.Sprintf("%s: %s %s, %s/s", e.name, label, amount, humanize.Bytes(uint64(float64(done)/time.Since(start).Seconds())))
	})
	return func(done, total int64) {
		bytesDone.Store(done)
		bytesTotal.Store(total)
	}
}

// LiveLine is [Env.Progress] for a line whose text the caller writes. It returns nil where no such line is shown.
func (e *Env) LiveLine() (set func(text string)) {
	var latest atomic.Value
	latest.Store("")
	if !e.startProgress(func() string { return latest.Load().(string) }) {
		return nil
	}
	return func(text string) { latest.Store(escapeControls(text)) }
}

func (e *Env) startProgress(text func() string) (started bool) {
	if e.quiet || e.asJSON != nil || !IsTerminal(os.Stderr) {
		return false
	}
	p := &progress{text: text}
	e.setProgress(p)
	go func() {
		for time.Sleep(progressDelay); e.draw(p); {
			time.Sleep(progressInterval)
		}
	}()
	return true
}

func (e *Env) stopProgress() { e.setProgress(nil) }

func (e *Env) setProgress(p *progress) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.progress.erase()
	e.progress = p
}

// draw reports whether p is still the current line.
func (e *Env) draw(p *progress) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.progress != p {
		return false
	}
	line := []rune(p.text())
	if len(line) == 0 {
		return true
	}
	if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > 1 { // a wrapped line could not be redrawn
		line = line[:min(len(line), width-1)]
	}
	fmt.Fprintf(os.Stderr, "\r%s\x1b[K", string(line))
	p.shown = true
	return true
}

func (p *progress) erase() {
	if p != nil && p.shown {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
		p.shown = false
	}
}
