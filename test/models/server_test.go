package models

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
)

const modelKey = "made-up-model-key-0123456789"

// Every answer reports these.
const inputTokens, outputTokens = 120, 30

// providerFaults are played for a request that holds PLAY-NAME.
var providerFaults = map[string]struct {
	status  int
	message string
}{
	"request":     {400, "Unsupported value: temperature"},
	"context":     {400, "This model's maximum context length is 4096 tokens. However, you requested 5000 tokens."},
	"key":         {401, "Incorrect API key provided: made-up-mo***6789"},
	"credit":      {402, "You have exceeded your monthly included credits"},
	"forbidden":   {403, "This token may not call the model"},
	"model":       {404, "The model does not exist"},
	"rate":        {429, "Rate limit reached"},
	"server":      {500, "The server had an error"},
	"gateway":     {502, "Bad gateway"},
	"unavailable": {503, "Service unavailable"},
	"drop":        {}, // the connection closes with no answer
}

var playPattern = regexp.MustCompile(`PLAY-([a-z]+)`)

// solution is terminus-2's way to do the task and say that it is done.
const solution = `{"analysis":"a","plan":"p","commands":[{"keystrokes":"echo done > /app/answer\n","duration":0.5}],"task_complete":true}`

// scriptedModel speaks enough of OpenAI's and Anthropic's APIs for their clients, and demands the key.
type scriptedModel struct {
	*httptest.Server
	key               string
	answers, failures atomic.Int64
}

func newScriptedModel(t *testing.T, key string) *scriptedModel {
	m := &scriptedModel{key: key}
	m.Server = httptest.NewServer(m)
	t.Cleanup(m.Close)
	return m
}

func (m *scriptedModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	data, _ := io.ReadAll(r.Body)
	body, play := strings.ReplaceAll(string(data), " ", ""), ""
	if match := playPattern.FindStringSubmatch(string(data)); match != nil {
		play = match[1]
	}
	if r.Header.Get("Authorization") != "Bearer "+m.key && r.Header.Get("X-Api-Key") != m.key {
		play = "key"
	} else if strings.HasPrefix(r.URL.Path, "/v1/messages") && r.Header.Get("Anthropic-Version") == "" {
		play = "request"
	}
	w.Header().Set("Content-Type", "application/json")
	if failure, fails := providerFaults[play]; fails {
		if m.failures.Add(1); failure.status == 0 {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Retry-After-Ms", "1")
		w.WriteHeader(failure.status)
		fmt.Fprintf(w, `{"type":"error","error":{"type":"scripted_error","message":%q}}`, failure.message)
		return
	}
	m.answers.Add(1)
	if !strings.Contains(body, `"stream":true`) {
		_, _ = io.WriteString(w, wholeAnswers[r.URL.Path])
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range streamedAnswers[r.URL.Path] {
		if !strings.Contains(event, `"choices":[]`) || strings.Contains(body, `"include_usage":true`) {
			fmt.Fprintf(w, "%s\n\n", event)
			_ = http.NewResponseController(w).Flush()
		}
	}
}

var (
	chatUsage     = fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}`, inputTokens, outputTokens, inputTokens+outputTokens)
	messagesUsage = fmt.Sprintf(`"usage":{"input_tokens":%d,"output_tokens":%d}`, inputTokens, outputTokens)
)

var wholeAnswers = map[string]string{
	"/v1/chat/completions": fmt.Sprintf(`{"id":"c","object":"chat.completion","created":1,"model":"scripted",`+
		`"choices":[{"index":0,"finish_reason":"stop","message":{"role":"assistant","content":%q}}],%s}`, solution, chatUsage),
	"/v1/completions": `{"id":"c","object":"text_completion","created":1,"model":"scripted","choices":[{"index":0,"finish_reason":"stop","text":"hi"}],` + chatUsage + `}`,
	"/v1/embeddings":  `{"object":"list","model":"scripted","data":[{"object":"embedding","index":0,"embedding":[0.5,1]}],` + chatUsage + `}`,
	"/v1/responses":   `{"id":"r","object":"response","model":"scripted","output":[],` + messagesUsage + `}`,
	"/v1/messages": fmt.Sprintf(`{"id":"m","type":"message","role":"assistant","model":"scripted","stop_reason":"end_turn",`+
		`"content":[{"type":"text","text":%q}],%s}`, solution, messagesUsage),
	"/v1/messages/count_tokens": `{"input_tokens":120}`,
	"/v1/models":                `{"object":"list","data":[{"id":"scripted","object":"model"}]}`,
}

var streamedAnswers = map[string][]string{
	"/v1/chat/completions": {
		`data: {"id":"c","object":"chat.completion.chunk","choices":[{"index":0,"delta":{"content":"h"}}]}`,
		`data: {"id":"c","object":"chat.completion.chunk","choices":[{"index":0,"delta":{"content":"i"},"finish_reason":"stop"}]}`,
		`data: {"id":"c","object":"chat.completion.chunk","choices":[],` + chatUsage + `}`,
		`data: [DONE]`,
	},
	"/v1/messages": {
		messageEvent("message_start", `,"message":{"id":"m","type":"message","role":"assistant","content":[],"usage":{"input_tokens":120,"output_tokens":1}}`),
		messageEvent("content_block_start", `,"index":0,"content_block":{"type":"text","text":""}`),
		messageEvent("content_block_delta", `,"index":0,"delta":{"type":"text_delta","text":"hi"}`),
		messageEvent("content_block_stop", `,"index":0`),
		messageEvent("message_delta", `,"delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":30}`),
		messageEvent("message_stop", ""),
	},
}

func messageEvent(kind, fields string) string {
	return fmt.Sprintf("event: %[1]s\ndata: {\"type\":%[1]q%s}", kind, fields)
}
