package broker

import (
	"bytes"
	"encoding/json"
	"io"

	"github.com/hfpipe/hfpipe/internal/job/budget"
)

// reportedUsage is the usage object of any of the APIs.
type reportedUsage struct {
	Prompt        int64       `json:"prompt_tokens"`
	PromptDetails cacheDetail `json:"prompt_tokens_details"`
	Completion    int64       `json:"completion_tokens"`
	Input         int64       `json:"input_tokens"`
	InputDetails  cacheDetail `json:"input_tokens_details"`
	Output        int64       `json:"output_tokens"`
	// Anthropic counts these two beside input_tokens, where OpenAI counts its cached tokens inside.
	CacheWritten int64 `json:"cache_creation_input_tokens"`
	CacheRead    int64 `json:"cache_read_input_tokens"`
}

type cacheDetail struct {
	Cached int64 `json:"cached_tokens"`
}

// maxReported keeps a server's nonsense from overflowing the sums.
const maxReported = 1 << 40

// tokensOf reads a whole answer, or one event of a stream.
func tokensOf(answer object) (budget.Tokens, bool) {
	for _, holder := range []object{answer, split(answer["response"]), split(answer["message"])} {
		var u reportedUsage
		if !holder.starts("usage", "{") || json.Unmarshal(holder["usage"], &u) != nil {
			continue
		}
		n := func(counts ...int64) (largest int64) {
			for _, count := range counts {
				largest = max(largest, min(count, maxReported))
			}
			return largest
		}
		return budget.Tokens{
			Input:  n(u.Prompt, n(u.Input)+n(u.CacheWritten)+n(u.CacheRead)),
			Cached: n(u.PromptDetails.Cached, u.InputDetails.Cached, u.CacheRead),
			Output: n(u.Completion, u.Output),
		}, true
	}
	return budget.Tokens{}, false
}

// tokenCounter passes one answer on, and reports the tokens that it names before the caller can act on them.
type tokenCounter struct {
	out       io.Writer
	spend     func(budget.Tokens)
	streamed  bool
	hideUsage bool // the event with the usage is one that the broker asked for, and the caller does not expect

	held     []byte // the current line of a stream, or all of any other answer
	counted  budget.Tokens
	reported bool
}

func (c *tokenCounter) Write(p []byte) (int, error) {
	if !c.streamed {
		c.held = append(c.held, p...)
		return c.out.Write(p)
	}
	var kept []byte
	for part := range bytes.Lines(p) {
		if c.held = append(c.held, part...); !bytes.HasSuffix(part, []byte("\n")) {
			break
		}
		if usageOnly := c.countEvent(); c.hideUsage && !usageOnly {
			kept = append(kept, c.held...)
		}
		c.held = c.held[:0]
	}
	if !c.hideUsage {
		kept = p
	}
	_, err := c.out.Write(kept)
	return len(p), err
}

// finish counts what is held at the end of the answer.
func (c *tokenCounter) finish() (err error) {
	if !c.streamed {
		c.count(split(c.held))
	} else if usageOnly := c.countEvent(); c.hideUsage && !usageOnly {
		_, err = c.out.Write(c.held)
	}
	return err
}

func (c *tokenCounter) countEvent() (usageOnly bool) {
	data, isData := bytes.CutPrefix(c.held, []byte("data:"))
	if !isData || !bytes.Contains(data, []byte(`"usage"`)) {
		return false
	}
	event := split(data)
	return c.count(event) && len(bytes.Trim(event["choices"], "[] ")) == 0
}

// count spends only the increase, since the counts in a stream are cumulative.
func (c *tokenCounter) count(answer object) (found bool) {
	now, found := tokensOf(answer)
	if !found {
		return false
	}
	before := c.counted
	c.counted = budget.Tokens{Input: max(before.Input, now.Input), Cached: max(before.Cached, now.Cached), Output: max(before.Output, now.Output)}
	c.spend(budget.Tokens{Input: c.counted.Input - before.Input, Cached: c.counted.Cached - before.Cached, Output: c.counted.Output - before.Output})
	c.reported = true
	return true
}
