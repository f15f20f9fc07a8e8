package engine

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnOutsideCluster(t *testing.T) {
	t.Parallel()
	cluster := open(t, bundled(t))
	cli(t, cluster, "operator", "search-attribute", "create", "--name", "Count", "--type", "Int")

	for want, spoil := range map[string]func(*Config){
		"Request unauthorized":                         func(c *Config) { c.APIKey = "wrong" },
		"is not HOST:PORT":                             func(c *Config) { c.Address = "http://" + c.Address },
		"namespace create --namespace absent":          func(c *Config) { c.Namespace = "absent" },
		"must both be PEM files":                       func(c *Config) { c.TLSCert = os.DevNull },
		"holds no PEM certificate":                     func(c *Config) { c.TLSCA = os.DevNull },
		"--namespace default --name Count --type Keyw": func(c *Config) { c.SearchAttributes = []string{"Count"} },
	} {
		cfg := outside(cluster)
		spoil(&cfg)
		_, err := Open(t.Context(), cfg)
		wantError(t, err, want)
	}

	oneWay := behindTLS(t, outside(cluster), tls.NoClientCert)
	oneWay.TLSCert, oneWay.TLSKey = "", ""
	check(t, open(t, oneWay).Health(t.Context()))

	cfg := behindTLS(t, outside(cluster), tls.RequireAnyClientCert)
	untrusting, anonymous := oneWay, cfg
	untrusting.TLS, untrusting.TLSCA = true, ""
	anonymous.TLSCert, anonymous.TLSKey = "", ""
	for want, refused := range map[string]Config{"unknown authority": untrusting, "the TLS settings": anonymous} {
		_, err := Open(t.Context(), refused)
		wantError(t, err, want)
	}

	cfg.SearchAttributes = []string{"Agent", "Ticket"}
	e := open(t, cfg)
	check(t, e.Health(t.Context()))
	if e.UI() != nil || e.PID() != 0 {
		t.Error("an outside cluster has no UI or process of ours")
	}
	start(t, e, "far-away", 0)
	eventually(t, "the CLI to list the workflow", func() bool {
		return strings.Contains(cli(t, e, "workflow", "list", "--query", "Ticket = 'ada'"), "far-away")
	})
}

// behindTLS puts a proxy that speaks TLS in front of a cluster.
func behindTLS(t *testing.T, cfg Config, clients tls.ClientAuthType) Config {
	source := httptest.NewTLSServer(nil)
	source.Close()
	pair := source.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	check(t, err)
	cfg.TLSCert, cfg.TLSKey = filepath.Join(t.TempDir(), "cert"), filepath.Join(t.TempDir(), "key")
	check(t, os.WriteFile(cfg.TLSCert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}), 0o600))
	check(t, os.WriteFile(cfg.TLSKey, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))

	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{
		Certificates: []tls.Certificate{pair}, ClientAuth: clients, NextProtos: []string{"h2"},
	})
	check(t, err)
	t.Cleanup(func() { check(t, listener.Close()) })
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // the clients report any failure
		_ = to.Close()
	}
	go func(cluster string) {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			if far, err := net.Dial("tcp", cluster); err == nil {
				go relay(far, near)
				go relay(near, far)
			}
		}
	}(cfg.Address)
	cfg.Address, cfg.TLSCA = listener.Addr().String(), cfg.TLSCert
	return cfg
}

func TestAKeyLeavesTheMachineOnlyOverTLS(t *testing.T) {
	for address, want := range map[string]bool{"temporal.invalid:7233": true, "192.0.2.1:7233": true, "localhost:7233": false, "[::1]:7233": false} {
		options, err := Config{Address: address, APIKey: "key"}.outsideOptions()
		if got := options.ConnectionOptions.TLS != nil; err != nil || got != want {
			t.Errorf("%s: TLS is %t, %v", address, got, err)
		}
	}
}
