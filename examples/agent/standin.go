package main

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/http/httptest"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
)

// A script returns the arguments of the model's next call after so many failed ones, or nil to give up.
type script func(failures int) *upgrade

// callAgain does what models do: it tries once more, in other words.
func callAgain(failures int) *upgrade {
	notes := []string{"The user asked for pro.", "Retrying the upgrade after a timeout."}
	if failures >= len(notes) {
		return nil
	}
	return &upgrade{Plan: "pro", Cents: proCents, Note: notes[failures]}
}

// block and message are as much of the Messages API as the stand-in speaks.
type block struct {
	Type    string   `json:"type"`
	Text    string   `json:"text,omitempty"`
	ID      string   `json:"id,omitempty"`
	Name    string   `json:"name,omitempty"`
	Input   *upgrade `json:"input,omitempty"`
	IsError bool     `json:"is_error,omitempty"`
}

type message struct {
	Type       string  `json:"type"`
	Role       string  `json:"role"`
	Content    []block `json:"content"`
	StopReason string  `json:"stop_reason"`
}

// startStandIn serves the Messages API on loopback, and returns the real SDK's client for it.
func startStandIn(next script) (llm anthropic.Client, stop func()) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Messages []message `json:"messages"`
		}
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(next.reply(request.Messages)) // the client reports a broken reply
	}))
	return anthropic.NewClient(option.WithoutEnvironmentDefaults(), option.WithBaseURL(server.URL), option.WithAPIKey("stand-in")), server.Close
}

func (next script) reply(history []message) message {
	say := func(stopReason string, b block) message {
		return message{Type: "message", Role: "assistant", Content: []block{b}, StopReason: stopReason}
	}
	failures := 0
	for _, m := range history {
		for _, b := range m.Content {
			if b.IsError {
				failures++
			} else if b.Type == "tool_result" {
				return say("end_turn", block{Type: "text", Text: "You are on the pro plan now."})
			}
		}
	}
	if in := next(failures); in != nil {
		return say("tool_use", block{Type: "tool_use", ID: "toolu_" + rand.Text()[:12], Name: toolName, Input: in})
	}
	return say("end_turn", block{Type: "text", Text: "I could not upgrade you."})
}
