package fingerprint_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"testing"

	"github.com/pgidem/pgidem/internal/fingerprint"
)

func valueSum(t *testing.T, input any) []byte {
	t.Helper()
	sum, err := fingerprint.Value(input)
	if err != nil {
		t.Fatal(err)
	}
	return sum
}

// If this fails, an upgrade would answer retries with a mismatch. Mend the code, never the sums.
func TestGolden(t *testing.T) {
	for want, got := range map[string][]byte{
		"01bd09105cfecb45091b4502a6c4c2a566d63b264adc494d85b72f1691b744061c": valueSum(t, nil),
		"014ba06e2b5fbaee2b1956379add6879a81db20f5a13b05a4a1390242ec3e4d3d1": fingerprint.Bytes([]byte{0, 0xff}),
		"01c62d6955f9d0256bfe57617b4d024c3756bc92412269cf7851f33c26706bfaf0": valueSum(t, map[string]any{"b": "<é\n", "a": []any{int64(1<<53 + 1), 1.5, nil}}),
		"0131447630026136de44fd8c375cf89b9ec282a713ac9ed4817f3a93fc6bb81718": request{target: "/a%2Fb/c?b&a=x+y"}.sum(),
		"01bad4b1678c5189d7811a04bc0a688335c85586a490fd6cfc0798afc9cc6e4c87": typed(jsonType+"; v=2", `{"b": [-0, 1.0, 1E2], "a": "\u00e9"}`).sum(),
		"018674bc94ce3392a385de06f36123696e84cde39c84ac62657cbb23c77929c80c": typed(jsonType, "{").sum(),
		"01f1ccd64d6c8a0b8705f9a7957664f5fb2722e92f870792f6212cf9819e9d0ed1": request{contentType: jsonType, encoding: "gzip", body: "{}"}.sum(),
		"01526a302f05d921ca12a02e49b255d157ae88ee3e19534aeee51cdc71760d706b": typed(formType, "b=2&a=1").sum(),
		"01810ccb899cc362216771d6753445e74630f9149c4d388bb641e2bc580f66e199": upload("x", part("file", "abc")).sum(),
		"01854e5b1d2a41cba164fd7270bbf34fbdea6842138a2630046a1e83b106c50abc": request{target: "/charges?a;b"}.sum(),
	} {
		if hex.EncodeToString(got) != want {
			t.Errorf("got %x, want %s", got, want)
		}
	}
}

func TestValuesThatMatch(t *testing.T) {
	type charge struct{ B, A int }
	for _, pair := range [][2]any{
		{charge{2, 1}, &charge{2, 1}},
		{charge{2, 1}, map[string]float64{"A": 1, "B": 2}},
		{charge{2, 1}, json.RawMessage(` {"B": 2, "\u0041": 1}`)},
		{[]byte(nil), []byte{}},
	} {
		if !bytes.Equal(valueSum(t, pair[0]), valueSum(t, pair[1])) {
			t.Errorf("%#v and %#v differ", pair[0], pair[1])
		}
	}
}

func TestValuesThatDiffer(t *testing.T) {
	seen := map[string]any{}
	for _, input := range []any{
		nil, (*int)(nil), "null", []byte("null"), "", []byte{}, struct{}{}, []int{}, 0, false,
		20, 200, "20", []byte("20"), []int{1, 2}, []int{2, 1}, int64(1 << 53), int64(1<<53 + 1),
		json.Number("0.10000000000000000001"), 0.1,
	} {
		sum := string(valueSum(t, input))
		if other, taken := seen[sum]; taken {
			t.Errorf("%#v and %#v collide", input, other)
		}
		seen[sum] = input
	}
}

func TestValuesThatAreRefused(t *testing.T) {
	for _, input := range []any{struct{ cents int }{20}, "\xff", json.RawMessage(`{"a":1,"a":2}`)} {
		if _, err := fingerprint.Value(input); err == nil {
			t.Errorf("%#v was accepted", input)
		}
	}
}

func TestKnown(t *testing.T) {
	sum := fingerprint.Bytes(nil)
	if !fingerprint.Known(sum) {
		t.Error("a fresh fingerprint is unknown")
	}
	for _, stored := range [][]byte{nil, sum[:32], append([]byte{2}, sum[1:]...)} {
		if fingerprint.Known(stored) {
			t.Errorf("%x is known", stored)
		}
	}
}
