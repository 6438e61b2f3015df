package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/anthropics/anthropic-sdk-go/v2"
)

const (
	model    = anthropic.ModelClaudeSonnet5_5
	toolName = "upgrade_plan"
	maxTurns = 6

	instructions = "You are a billing assistant. If a tool call times out or does not finish, call it once more. Answer in one sentence."
	userMessage  = "I confirm: upgrade me to the pro plan for $20."
)

var upgradeTool = anthropic.ToolParam{
	Name:        toolName,
	Description: anthropic.String("Upgrade the user's plan and charge their card."),
	InputSchema: anthropic.ToolInputSchemaParam{
		Properties: json.RawMessage(`{
			"plan":  {"type": "string", "enum": ["pro"]},
			"cents": {"type": "integer", "description": "The price in US cents."},
			"note":  {"type": "string", "description": "Why, for the support team."}
		}`),
		Required: []string{"plan", "cents"},
	},
}

// converse runs the tool loop until the model stops calling, and returns how often it called.
func converse(ctx context.Context, out io.Writer, llm anthropic.Client, run tool) (calls int, err error) {
	fmt.Fprintf(out, "  user:  %s\n", userMessage)
	messages := []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(userMessage))}
	for range maxTurns {
		reply, err := llm.Messages.New(ctx, anthropic.MessageNewParams{
			Model:     model,
			MaxTokens: 4096,
			System:    []anthropic.TextBlockParam{{Text: instructions}},
			Tools:     []anthropic.ToolUnionParam{{OfTool: &upgradeTool}},
			Messages:  messages,
		})
		if err != nil {
			return calls, fmt.Errorf("asking the model: %w", err)
		}

		var results []anthropic.ContentBlockParamUnion
		for _, block := range reply.Content {
			switch block := block.AsAny().(type) {
			case anthropic.TextBlock:
				fmt.Fprintf(out, "  model: %q\n", block.Text)
			case anthropic.ToolUseBlock:
				calls++
				fmt.Fprintf(out, "  model: %s %s as %s\n", block.Name, block.Input, block.ID)
				text, err := answer(ctx, run, block)
				if err != nil {
					text = err.Error()
				}
				fmt.Fprintf(out, "  tool:  %s\n", text)
				results = append(results, anthropic.NewToolResultBlock(block.ID, text, err != nil))
			}
		}
		if len(results) == 0 {
			return calls, nil
		}
		messages = append(messages, reply.ToParam(), anthropic.NewUserMessage(results...))
	}
	return calls, fmt.Errorf("the model was still calling after %d turns", maxTurns)
}

func answer(ctx context.Context, run tool, call anthropic.ToolUseBlock) (string, error) {
	if call.Name != toolName {
		return "", fmt.Errorf("there is no tool named %q", call.Name)
	}
	var in upgrade
	if err := json.Unmarshal(call.Input, &in); err != nil {
		return "", fmt.Errorf("the arguments are invalid: %w", err)
	}
	charge, err := run(ctx, call.ID, in)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("Upgraded. Receipt %s for %d cents.", charge.ID, charge.Cents), nil
}
