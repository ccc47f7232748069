package sshlink

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/hfpipe/hfpipe/internal/remote/toolpack"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// startAgent uploads the toolkit if the host has no intact copy, and starts its hf-launch as the agent.
// Unless stay is set, an upload is removed when the link ends. If it fails, the link is closed.
func (l *Link) startAgent(ctx context.Context, kit *toolpack.Toolkit, stay bool, progress Progress) error {
	var turn string
	var unreadable error
	err := l.converse(ctx, func() (err error) {
		l.allow(agentTimeout)
		fmt.Fprintln(l.stdin, kit.ID, stay)
		turn, err = l.nextTurn()
		if held, wanted := strings.CutPrefix(turn, "send "); wanted {
			from, _ := strconv.ParseInt(strings.TrimSpace(held), 10, 64)
			if unreadable = l.upload(kit, from, progress("sending the toolkit to "+l.host)); unreadable != nil {
				return unreadable
			}
			turn, err = l.nextTurn()
		}
		return err
	})
	switch {
	case err != nil && ctx.Err() != nil, unreadable != nil:
		return err
	case err != nil && l.dropped:
		return l.lost(ctx)
	case err != nil:
		return fault.Env("ssh_toolkit", "cannot install and start the toolkit%s", said(l.stderr)).At(l.host).
			WithHint("the root must be writable and allow programs to run; name another as ssh://HOST/ROOT")
	case turn != agentTurn:
		l.Close()
		return fault.Reject("ssh_version", "the toolkit answers %q, want %q", turn, agentTurn).At(l.host).
			WithHint("this install's programs and its toolkit are of different releases: install hfpipe again")
	}
	return l.openCalls(ctx)
}

// upload sends the archive after the bytes that the host has kept. It returns only errors of this side:
// those of the far side show in its next turn.
func (l *Link) upload(kit *toolpack.Toolkit, sent int64, progress func(done, total int64)) error {
	archive, err := kit.Archive()
	if err != nil {
		return err
	}
	if sent < 0 || sent > archive.Size() {
		sent = 0
	}
	fmt.Fprintln(l.stdin, sent, archive.Size())
	for piece := make([]byte, 256<<10); sent < archive.Size(); {
		n, err := archive.ReadAt(piece, sent)
		if n == 0 || err != nil && err != io.EOF {
			return fmt.Errorf("cannot read the toolkit: %w", err)
		}
		l.allow(agentTimeout)
		if _, err := l.stdin.Write(piece[:n]); err != nil {
			break
		}
		sent += int64(n)
		progress(sent, archive.Size())
	}
	return nil
}
