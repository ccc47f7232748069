package bundle

import "time"

// SettlingIn shortens how old a change must be before the cache trusts its stamp.
func (b *Builder) SettlingIn(d time.Duration) *Builder {
	b.settleTime = d
	return b
}

// ReadPart is the step of [Reader.ReadChecked] that follows its check.
var ReadPart = (*Reader).readPart
