package harbor

import (
	"bytes"
	"encoding/gob"
	"fmt"

	"github.com/hfpipe/hfpipe/internal/sys/usercache"
)

// verdictCache holds the verdicts on the children of the last bundle of a dataset, by their names and files.
type verdictCache struct {
	usercache.Cache
	item  string
	known map[string]verdict
}

// openCache names the item after the program, whose rules may change with each build, and after the first child,
// which tells datasets apart and outlasts most edits.
func (s Scanner) openCache(children []*bundleChild) (c verdictCache) {
	if s.CacheDir == "" || len(children) == 0 {
		return c
	}
	c.Cache = usercache.Open(s.CacheDir)
	c.item = fmt.Sprintf("harbor tasks %s %s %q", usercache.Program(), s.Release.Nearest(), children[0].name)
	if data, found := c.Get(c.item); found && gob.NewDecoder(bytes.NewReader(data)).Decode(&c.known) != nil {
		c.known = nil
	}
	return c
}

func (c verdictCache) store(keys []string, verdicts []verdict) {
	if !c.Enabled() {
		return
	}
	known := make(map[string]verdict, len(keys))
	for i, key := range keys {
		known[key] = verdicts[i]
	}
	var data bytes.Buffer
	if gob.NewEncoder(&data).Encode(known) == nil {
		c.Put(c.item, data.Bytes())
	}
}
