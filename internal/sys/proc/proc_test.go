package proc

import (
	"context"
	"io"
	"os"
	"testing"
	"time"
)

// The grandchild ignores SIGTERM and holds the pipe, so the pipe ends only if the whole group is killed.
func TestNothingOfTheGroupIsLeft(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	reader, writer, _ := os.Pipe()
	defer reader.Close()
	cmd := Command(ctx, time.Minute, "sh", "-c", `trap 'echo bye; exit' TERM; (trap '' TERM; printf .; exec sleep 600) & wait`)
	cmd.Stdout = writer
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	writer.Close()
	_, _ = reader.Read(make([]byte, 1))
	cancel()
	_ = cmd.Wait()
	_ = reader.SetReadDeadline(time.Now().Add(time.Minute))
	if rest, err := io.ReadAll(reader); string(rest) != "bye\n" || err != nil {
		t.Errorf("got %q, %v", rest, err)
	}
}
