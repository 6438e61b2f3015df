package idemmcp_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/pgidem/pgidem/contrib/idemmcp"
	"github.com/pgidem/pgidem/idem"
)

type Upgrade struct {
	Cents int64 `json:"cents"`
}

type Receipt struct {
	ID string `json:"id"`
}

func ExampleAddTool() {
	var (
		client      *idem.Client // from idem.New
		stateKey    []byte       // 32 random bytes, the same on every instance
		verifyToken auth.TokenVerifier
		charge      func(ctx context.Context, key string, cents int64) (Receipt, error)
	)

	server := mcp.NewServer(&mcp.Implementation{Name: "billing"}, nil)
	_, err := idemmcp.AddTool(server, client, &mcp.Tool{Name: "upgrade_plan"}, idemmcp.Config[Upgrade]{
		Scope:     idemmcp.UserID,
		Ask:       func(in Upgrade) string { return fmt.Sprintf("Upgrade for %d cents?", in.Cents) },
		StateKeys: [][]byte{stateKey},
	}, func(ctx context.Context, _ *mcp.CallToolRequest, in Upgrade) (Receipt, error) {
		return charge(ctx, idem.DownstreamKey(ctx, "charge"), in.Cents)
	})
	if err != nil {
		log.Fatal(err)
	}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: true})
	http.Handle("/mcp", auth.RequireBearerToken(verifyToken, nil)(handler))
}

func ExampleIntent() {
	var (
		ctx       = context.Background()
		session   *mcp.ClientSession
		arguments map[string]any // the model's
	)

	intent := idemmcp.Intent{ID: rand.Text()} // one for each action, kept for re-issued calls
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "upgrade_plan", Arguments: arguments, Meta: intent.Meta()})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.StructuredContent)
}
