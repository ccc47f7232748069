package chain

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
)

func TestNoStreamGoesToOrIsAwaitedFromATerminal(t *testing.T) {
	s := newSandbox(t)
	for script, want := range map[string]string{
		"hf-bundle tree":                 "will not write a binary stream to a terminal",
		"hf-verify stream --emit stream": "will not write a binary stream to a terminal",
		"hf-bundle >/dev/null":           "a directory or a tar is needed, and stdin is a terminal",
		"hf-verify":                      "a bundle is needed, and stdin is a terminal",
		"hf-extract place/out":           "a bundle is needed, and stdin is a terminal",
		"hf-verify stream":               `"file_count":101`,
	} {
		cmd := s.command(script)
		terminal, err := pty.Start(cmd)
		s.must(err)
		shown, _ := io.ReadAll(terminal)
		_ = cmd.Wait()
		terminal.Close()
		if isUsage := strings.Contains(want, "terminal"); !strings.Contains(string(shown), want) || (cmd.ProcessState.ExitCode() == 2) != isUsage {
			t.Errorf("%s: %v: %.300q", script, cmd.ProcessState, shown)
		}
	}
}

func TestProgressShowsOnATerminalAndIsErased(t *testing.T) {
	s := newSandbox(t)
	stream, err := os.ReadFile(filepath.Join(s.dir, "stream"))
	s.must(err)
	terminal, tty, err := pty.Open()
	s.must(err)
	defer terminal.Close()
	cmd := s.command("exec hf-verify -t")
	cmd.Stderr = tty
	stdin, err := cmd.StdinPipe()
	s.must(err)
	s.must(cmd.Start())
	tty.Close()
	_, err = stdin.Write(stream[:3<<20])
	s.must(err)
	screen := bufio.NewReader(terminal)
	if line, err := screen.ReadString('K'); err != nil || !strings.HasPrefix(line, "\rhf-verify: checked ") || !strings.Contains(line, "%), ") {
		t.Errorf("got %q, %v", line, err)
	}
	_, err = stdin.Write(stream[3<<20:])
	s.must(err)
	stdin.Close()
	rest, _ := io.ReadAll(screen)
	if err := cmd.Wait(); err != nil || !strings.HasSuffix(string(rest), "\r\x1b[K") {
		t.Errorf("%v: the terminal ends with %q", err, rest)
	}
}
