package sshlink

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Toolkit is the stored tar whose hf-launch becomes the agent. It is read only if the host lacks an intact copy.
type Toolkit struct {
	Store       objects.Store
	Key, SHA256 string
	Progress    func(label string) func(done, total int64)
}

// StartAgent uploads the toolkit if the host's differs, and starts the agent. If it fails, the link is closed.
func (l *Link) StartAgent(ctx context.Context, kit Toolkit) error {
	var turn string
	var unreadable error
	err := l.converse(ctx, func() (err error) {
		l.allow(agentTimeout)
		fmt.Fprintln(l.stdin, kit.SHA256)
		if turn, err = l.nextTurn(); err != nil || turn != "send" {
			return err
		}
		if unreadable = l.upload(ctx, kit); unreadable != nil {
			return unreadable
		}
		turn, err = l.nextTurn()
		return err
	})
	switch {
	case err != nil && ctx.Err() != nil, unreadable != nil:
		return err
	case err != nil:
		return fault.Env("ssh_toolkit", "cannot install and start the toolkit%s", said(l.stderr)).At(l.host).
			WithHint("the root must be writable and allow programs to run; name another as ssh://HOST/ROOT")
	case turn != agentTurn:
		l.Close()
		return fault.Reject("ssh_version", "the run's toolkit answers %q, want %q", turn, agentTurn).At(l.host).
			WithHint("use the version of hfpipe that submitted the run")
	}
	return l.openCalls(ctx)
}

// upload withholds the last piece of a tar that has the wrong hash, so that the host never runs it.
// It returns only errors of this side: those of the far side show in its next turn.
func (l *Link) upload(ctx context.Context, kit Toolkit) error {
	info, err := kit.Store.Stat(ctx, kit.Key)
	if err != nil {
		return err
	}
	tar, err := kit.Store.Open(ctx, kit.Key)
	if err != nil {
		return err
	}
	defer tar.Close()
	fmt.Fprintln(l.stdin, info.Size)
	progress := kit.Progress("sending the toolkit to " + l.host)
	hash, piece := sha256.New(), make([]byte, 256<<10)
	for sent := int64(0); ; {
		piece = piece[:min(info.Size-sent, int64(len(piece)))]
		if _, err := io.ReadFull(io.TeeReader(tar, hash), piece); err != nil {
			return fmt.Errorf("cannot read the toolkit: %w", err)
		}
		sent += int64(len(piece))
		if sent == info.Size && hex.EncodeToString(hash.Sum(nil)) != kit.SHA256 {
			return fault.Reject("store_conflict", "the stored toolkit does not have the hash in its name").At(kit.Store.URI(kit.Key)).
				WithHint("find out who changed it, remove it, and submit again")
		}
		l.allow(agentTimeout)
		if _, err := l.stdin.Write(piece); err != nil || sent == info.Size {
			return nil
		}
		progress(sent, info.Size)
	}
}
