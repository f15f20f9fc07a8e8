package egress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/gateway/egress/egresstest"
)

func TestListsAndGuard(t *testing.T) {
	origin, public := egresstest.Serve(t, egresstest.Echo), []string{"203.0.113.7"}
	lists := []team.Network{
		{Allow: []string{"*.corp.test", "DB.corp.test.:8080", "bücher.test", "bad.test", "127.0.0.1:81"}, Deny: []string{"gitlab.com"}},
		{Allow: []string{"gitlab.com", "bad.test:8080"}, Deny: []string{"BAD.test", "*.secret.corp.test"}},
	}
	for target, want := range map[string]string{
		"pypi.org": "203.0.113.7:80", "PyPI.org.": "203.0.113.7:80", "a.b.corp.test": "203.0.113.7:80",
		"xn--bcher-kva.test": "203.0.113.7:80", "BÜCHER.test": "203.0.113.7:80", "mixed.corp.test": "203.0.113.7:80",
		"db.corp.test:8080": "10.0.0.5:8080", "127.0.0.1:81": "127.0.0.1:81", "[::ffff:127.0.0.1]:81": "127.0.0.1:81",

		"other.test": `Add "other.test" to`, "corp.test": "`network.allow`", "evilcorp.test": "`network.allow`",
		"pypi.org:22": `Add "pypi.org:22"`, "127.0.0.1:82": "allow-list", "pypi.org.other.test": "allow-list",
		"gitlab.com": "`network.deny`", "bad.test.:8080": "`network.deny`", "a.secret.corp.test": "`network.deny`",
		"db.corp.test": `Add exactly "db.corp.test"`, "crates.io": "private",
		"2130706433:81": "four decimal", "0x7f.1:81": "four decimal", "0177.0.0.1:81": "four decimal", "pypi.org:0": "port",
	} {
		t.Run(target, func(t *testing.T) {
			n := &egresstest.Network{Servers: map[string]*httptest.Server{want: origin}, Names: map[string][]string{
				"pypi.org": public, "a.b.corp.test": public, "xn--bcher-kva.test": public, "crates.io": {"::ffff:127.0.0.1"},
				"db.corp.test": {"10.0.0.5"}, "mixed.corp.test": {"10.0.0.5", "203.0.113.7"},
			}}
			var refused egresstest.Notes
			p := open(t, n, Config{Token: token, Lists: lists, Refused: func(r Refusal) { refused.Add(r.Reason + "\n") }})
			status, body := ask(t, p, "GET", "http://"+target+"/")
			if _, err := netip.ParseAddrPort(want); err == nil {
				if status != http.StatusOK || strings.Contains(body, "Basic") || len(n.Lookups.Take()) > 1 {
					t.Errorf("got %d %s", status, body)
				}
				n.Dials.Expect(t, want)
				return
			}
			again, _ := ask(t, p, "CONNECT", target)
			if status != http.StatusForbidden || again != status || !strings.Contains(body, want) {
				t.Errorf("got %d and %d %s", status, again, body)
			}
			refused.Expect(t, body)
			n.Dials.Expect(t)
		})
	}
}

func TestPrivateInEveryForm(t *testing.T) {
	for want, list := range map[bool]string{
		true: "127.0.0.2 10.1.1.1 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 0.1.1.1 224.0.0.1 255.255.255.255 " +
			":: ::1 ::7f00:1 fe80::1%eth0 fd00::1 fec0::1 ff02::1 64:ff9b:1::1 2002:7f00:1:: 2001::1",
		false: "203.0.113.7 100.128.0.1 172.32.0.1 2001:db8::1",
	} {
		for _, text := range strings.Fields(list) {
			forms := []string{text}
			if !strings.Contains(text, ":") {
				forms = append(forms, "::ffff:"+text, "64:ff9b::"+text)
			}
			for _, form := range forms {
				n := &egresstest.Network{Names: map[string][]string{"name.test": {form}}}
				_, err := Guard{n, n.Dial}.DialContext(t.Context(), "tcp", "name.test:443")
				if errors.Is(err, ErrPrivate) != want || (len(n.Dials.Take()) == 0) != want {
					t.Errorf("%s: %v", form, err)
				}
			}
		}
	}
}

func TestTokenAndPolicyComeBeforeAnyLookUp(t *testing.T) {
	n := &egresstest.Network{}
	for _, wanted := range []string{"", "other"} {
		if status, _ := ask(t, open(t, n, Config{Token: wanted}), "CONNECT", "pypi.org:443"); status != http.StatusProxyAuthRequired {
			t.Errorf("got %d", status)
		}
	}
	var refused egresstest.Notes
	p := open(t, n, Config{
		Token: token, Lists: []team.Network{{Allow: []string{"*"}}}, Refused: func(r Refusal) { refused.Add(r.Host) },
		Permit: func(_ context.Context, host string) error { return errors.New("nobody approved " + host) },
	})
	for i := range 2 * maxRefusals {
		if status, body := ask(t, p, "CONNECT", fmt.Sprint("H", i, ".test:443")); status != http.StatusForbidden || !strings.Contains(body, "approved h") {
			t.Fatalf("got %d %s", status, body)
		}
	}
	if got := len(refused.Take()); got != maxRefusals {
		t.Errorf("%d refusals were reported", got)
	}
	n.Lookups.Expect(t)
}

func TestCloseCutsTunnelsAndWaitingApprovals(t *testing.T) {
	n := &egresstest.Network{Names: map[string][]string{"pypi.org": {"203.0.113.7"}}, Servers: map[string]*httptest.Server{"203.0.113.7:443": egresstest.Serve(t, egresstest.Echo)}}
	asked := make(chan struct{})
	p := open(t, n, Config{Token: token, Refused: func(r Refusal) { t.Error(r.Reason) }, Permit: func(ctx context.Context, host string) error {
		if host == "pypi.org" {
			return nil
		}
		close(asked)
		<-ctx.Done()
		return ctx.Err()
	}})
	conn, err := net.Dial("tcp", egresstest.Serve(t, p).Listener.Addr().String())
	check(t, err)
	defer conn.Close()
	// The first request of the tunnel is sent without waiting for it to open.
	_, err = fmt.Fprintf(conn, "CONNECT pypi.org:443 HTTP/1.1\r\nProxy-Authorization: %s\r\n\r\nGET /early HTTP/1.1\r\nHost: inside\r\n\r\n", BasicAuth(url.UserPassword("", token)))
	check(t, err)
	reader := bufio.NewReader(conn)
	_, err = reader.ReadString('/')
	for text := ""; err == nil && !strings.HasSuffix(text, "inside/"); {
		text, err = reader.ReadString('/')
	}
	check(t, err)
	go ask(t, p, "CONNECT", "crates.io:443")
	<-asked
	check(t, p.Close())
	if rest, _ := io.ReadAll(reader); string(rest) != "early" {
		t.Errorf("got %q", rest)
	}
}

func TestTunnelsFollowTheHostsProxy(t *testing.T) {
	origin := httptest.NewTLSServer(egresstest.Echo)
	defer origin.Close()
	lists := []team.Network{{Allow: []string{"*"}}}
	outside := &egresstest.Network{Names: map[string][]string{"example.com": {"203.0.113.7"}}, Servers: map[string]*httptest.Server{"203.0.113.7:443": origin}}
	office := &egresstest.Network{Names: map[string][]string{"wiki.test": {"10.0.0.5"}}, Servers: map[string]*httptest.Server{
		"proxy.test:3128": egresstest.Serve(t, open(t, outside, Config{Token: "office secret", Lists: lists})),
	}}
	through := func(env map[string]string) *Proxy {
		own, err := ProxyFromEnv(func(key string) string { return env[key] })
		check(t, err)
		return open(t, office, Config{Token: token, Lists: lists, Host: Host{Proxy: own}})
	}
	p := through(map[string]string{"https_proxy": "me:office%20secret@proxy.test:3128", "NO_PROXY": ".near.test"})
	if got, err := fetchTLS(t, p, origin); got != "example.com/page" {
		t.Errorf("got %q, %v", got, err)
	}
	for target, want := range map[string]string{"wiki.test:443": "private", "a.localhost:443": "private", "a.near.test:443": "no such host"} {
		if _, body := ask(t, p, "CONNECT", target); !strings.Contains(body, want) {
			t.Errorf("%s: got %s", target, body)
		}
	}
	office.Dials.Expect(t, "proxy.test:3128")
	p = through(map[string]string{"ALL_PROXY": "http://me:wrong@proxy.test:3128"})
	for method, target := range map[string]string{"CONNECT": "example.com:443", "GET": "http://example.com/"} {
		if status, body := ask(t, p, method, target); status != http.StatusBadGateway || !strings.Contains(body, "credentials") || strings.Contains(body, "wrong") {
			t.Errorf("%s: got %d %s", method, status, body)
		}
	}
}
