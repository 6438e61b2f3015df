package conformance

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/gin-gonic/gin"

	"github.com/pgidem/pgidem/contrib/idemgin"
	"github.com/pgidem/pgidem/idem/idemhttp"
)

func TestACopyThatBreaksOffIsNeverSaved(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		beforeBreak string
		flushes     bool
	}{
		"in a stream":         {"data: half\n\n", true},
		"in a held response":  {"half", false},
		"before its response": {"", false},
	} {
		// relay copies from a source that breaks off the first time, and ignores the error.
		relay := func(s *server, w http.ResponseWriter) {
			var source io.Reader = strings.NewReader("whole")
			if s.runs.Add(1) == 1 {
				source = io.MultiReader(strings.NewReader(tc.beforeBreak), iotest.ErrReader(io.ErrUnexpectedEOF))
			}
			if tc.flushes {
				_ = http.NewResponseController(w).Flush()
			}
			_, _ = io.Copy(w, struct{ io.Reader }{source}) // like a response's body, it has no WriteTo
		}
		wantWholeOnRetry := func(t *testing.T, s *server) {
			req := charge()
			resp, err := s.open(t.Context(), req)
			check(t, err)
			if body, err := io.ReadAll(resp.Body); err == nil && resp.StatusCode < 500 {
				t.Errorf("the caller took %d %q for the whole response", resp.StatusCode, body)
			}
			check(t, resp.Body.Close())
			s.sendWhile(req, 409).wantFresh(200).wantBody("whole")
		}
		t.Run(name+" of net/http", func(t *testing.T) {
			protect, s := alone(t, idemhttp.New, global)
			s.url = listen(t, &app{}, protect(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { relay(s, w) })))
			wantWholeOnRetry(t, s)
		})
		t.Run(name+" of gin", func(t *testing.T) {
			protect, s := alone(t, idemgin.New, global)
			router := gin.New()
			router.POST("/charges/1", protect, func(c *gin.Context) { relay(s, c.Writer) })
			s.url = listen(t, &app{}, router)
			wantWholeOnRetry(t, s)
		})
	}
}
