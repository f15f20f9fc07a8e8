package egress

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"go.uber.org/goleak"

	"github.com/dispatch/dispatch/internal/gateway/egress/egresstest"
)

const token = "run-token"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, n *egresstest.Network, config Config) *Proxy {
	config.Resolver, config.Dial = n, n.Dial
	p := New(config)
	t.Cleanup(func() { check(t, p.Close()) })
	return p
}

// ask gives a request straight to the proxy, with its target spelled as it is.
func ask(t *testing.T, p *Proxy, method, target string) (int, string) {
	request := httptest.NewRequestWithContext(t.Context(), method, target, nil)
	request.Header.Set("Proxy-Authorization", BasicAuth(url.UserPassword("any", token)))
	answer := httptest.NewRecorder()
	p.ServeHTTP(answer, request)
	return answer.Code, answer.Body.String()
}

// fetchTLS gets https://example.com, the name in httptest's certificate, through a tunnel.
func fetchTLS(t *testing.T, p *Proxy, origin *httptest.Server) (string, error) {
	transport := origin.Client().Transport.(*http.Transport).Clone()
	defer transport.CloseIdleConnections()
	transport.DialContext = nil
	transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", User: url.UserPassword("any", token), Host: egresstest.Serve(t, p).Listener.Addr().String()})
	response, err := (&http.Client{Transport: transport}).Get("https://example.com/page")
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}
