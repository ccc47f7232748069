package broker

import (
	"errors"
	"maps"
	"slices"

	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// api is one of the two ways to call a model, named by its path below the upstream's base.
type api string

const (
	chatCompletions api = "chat/completions"
	responses       api = "responses"
)

var apis = map[string]api{"v1/chat/completions": chatCompletions, "v1/responses": responses}

// choosers are the fields by which servers let a request pick a model, a provider or an effort.
var choosers = []string{"model", "models", "provider", "route", "fallbacks", "reasoning_effort"}

// pin returns the request that goes upstream. Splitting it first leaves one copy of each repeated key.
func (o *Options) pin(api api, body []byte) ([]byte, error) {
	request := split(body)
	if request == nil {
		return nil, errors.New("the body is not a JSON object")
	}
	if api == chatCompletions && !request.starts("messages", "[") {
		return nil, errors.New("the body has no messages array")
	}
	if api == responses && !request.starts("input", `["`) {
		return nil, errors.New("the body has no input text or array")
	}
	reasoning := split(request["reasoning"]) // what is no object is dropped
	reasoning.drop("effort", "max_tokens")
	request.drop("reasoning")
	request.drop(choosers...)
	request.drop(slices.Collect(maps.Keys(o.Parameters))...)

	if effort := canonical.AppendString(nil, o.ReasoningEffort); o.ReasoningEffort != "" && api == chatCompletions {
		request["reasoning_effort"] = effort
	} else if o.ReasoningEffort != "" {
		if reasoning == nil {
			reasoning = object{}
		}
		reasoning["effort"] = effort
	}
	if len(reasoning) > 0 {
		request["reasoning"] = reasoning.encode(0)
	}
	maps.Copy(request, o.Parameters)
	request["model"] = canonical.AppendString(nil, o.Model)
	return request.encode(len(body)), nil
}
