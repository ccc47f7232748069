package broker

import (
	"errors"
	"maps"
	"slices"

	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// api is a way to call a model, named by its path below the upstream's base.
type api string

const (
	chatCompletions api = "chat/completions"
	completions     api = "completions"
	responses       api = "responses"
	embeddings      api = "embeddings"
	messages        api = "messages"
	countTokens     api = "messages/count_tokens"
)

// input is the field without which a request is no call of a model.
type input struct{ field, firstBytes, kind string }

var apis = map[api]input{
	chatCompletions: {"messages", "[", "array"},
	completions:     {"prompt", `["`, "text or array"},
	responses:       {"input", `["`, "text or array"},
	embeddings:      {"input", `["`, "text or array"},
	messages:        {"messages", "[", "array"},
	countTokens:     {"messages", "[", "array"},
}

// modelChoosers are the fields by which servers let a request pick a model.
var modelChoosers = []string{"model", "models", "route", "fallbacks"}

// pin returns the request that goes upstream, and whether it asks for usage that the caller did not.
// Splitting it first leaves one copy of each repeated key.
func (o *Options) pin(api api, body []byte) (pinned []byte, addedUsage bool, err error) {
	request := split(body)
	if request == nil {
		return nil, false, errors.New("the body is not a JSON object")
	}
	if want := apis[api]; !request.starts(want.field, want.firstBytes) {
		return nil, false, errors.New("the body has no " + want.field + " " + want.kind)
	}
	request.drop(modelChoosers...)
	if !o.ModelOnly {
		request.drop("provider")
		o.pinEffort(api, request)
	}
	if api != embeddings && api != countTokens {
		request.drop(slices.Collect(maps.Keys(o.Parameters))...)
		maps.Copy(request, o.Parameters)
	}
	if o.Budget.Limited() && (api == chatCompletions || api == completions) {
		addedUsage = askForUsage(request)
	}
	request["model"] = canonical.AppendString(nil, o.Model)
	return request.encode(len(body)), addedUsage, nil
}

func (o *Options) pinEffort(api api, request object) {
	reasoning := object{}
	maps.Copy(reasoning, split(request["reasoning"])) // what is no object is dropped
	reasoning.drop("effort", "max_tokens")
	request.drop("reasoning", "reasoning_effort")
	if effort := canonical.AppendString(nil, o.ReasoningEffort); o.ReasoningEffort != "" && api == chatCompletions {
		request["reasoning_effort"] = effort
	} else if o.ReasoningEffort != "" && api == responses {
		reasoning["effort"] = effort
	}
	if len(reasoning) > 0 {
		request["reasoning"] = reasoning.encode(0)
	}
}

// askForUsage makes a stream report its tokens, which OpenAI's does only on request. It says whether that was a change.
func askForUsage(request object) bool {
	options := object{}
	maps.Copy(options, split(request["stream_options"]))
	if !request.starts("stream", "t") || options.starts("include_usage", "t") {
		return false
	}
	options["include_usage"] = []byte("true")
	request["stream_options"] = options.encode(0)
	return true
}
