package toolenv

import (
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/gateway/egress"
	"github.com/dispatch/dispatch/internal/gateway/egress/downloads"
	"github.com/dispatch/dispatch/internal/gateway/egress/egresstest"
	"github.com/dispatch/dispatch/internal/platform/unixsock"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

const install = `set -e
go mod init app; go mod download example.com/tiny@v1.0.0; test -f "$GOMODCACHE/example.com/tiny@v1.0.0/tiny.go"
echo {} >package.json; npm install --fetch-retries 0 --no-audit --no-update-notifier tiny; test -f node_modules/tiny/package.json
if grep -e dispatch.internal -e "${HTTP_PROXY##*@}" package-lock.json; then exit 1; fi
python3 -m pip install --disable-pip-version-check --retries 0 --target lib tiny; test -f lib/tiny.py
if env | grep marker; then exit 1; fi
if grep -r edited "$GOMODCACHE" node_modules lib; then exit 1; fi
`

// editCaches is what an agent might do to try out a change in a dependency.
const editCaches = `find "$GOMODCACHE" "$npm_config_cache" -type f -exec sh -c 'chmod u+w "$0"; echo edited >"$0"' {} \;`

func open(t *testing.T, n *egresstest.Network, config egress.Config) *egress.Proxy {
	config.Resolver, config.Dial = n, n.Dial
	p := egress.New(config)
	t.Cleanup(func() { check(t, p.Close()) })
	return p
}

// workspace returns a function that runs a script in a new space, behind the shim's bridge and the proxy.
func workspace(t *testing.T, n *egresstest.Network, env, files map[string]string) func(script string) {
	for _, tool := range []string{"bwrap", "npm", "pip3"} {
		testenv.Tool(t, tool)
	}
	data, program := testenv.TempDir(t), testenv.Program(t, "dispatch-shim")
	host, err := machine(t, env, files)
	check(t, err)
	check(t, host.ShareDownloads(downloads.NewStore(data+"/downloads", 1<<30), data+"/certificates"))
	check(t, host.ShareCargoConfig(data))
	box, err := sandbox.Open(t.Context(), sandbox.Config{DataDir: data, Shim: program})
	check(t, errors.Join(err, os.Mkdir(data+"/gateway", 0o700)))
	listener, err := unixsock.Listen(data + "/gateway/socket")
	check(t, err)
	gateway := &httptest.Server{Listener: listener, Config: &http.Server{
		Handler: open(t, n, egress.Config{Token: token, Host: host.Host, Refused: func(r egress.Refusal) { t.Error(r.Reason) }}),
	}}
	gateway.Start()
	t.Cleanup(gateway.Close)
	address, err := box.GatewayAddress()
	check(t, err)
	return func(script string) {
		space, err := os.MkdirTemp(data, "space")
		check(t, errors.Join(err, os.Mkdir(space+"/tree", 0o700), os.Mkdir(space+"/cache", 0o700)))
		variables, mounts, err := host.Sandbox(Spec{GatewayURL: "http://" + address, Token: token, Cache: space + "/cache", Config: data + "/gateway"})
		check(t, err)
		command, err := box.Wrap(sandbox.Policy{
			Dir: space + "/tree", Home: space + "/home", Env: variables, Gateway: address,
			Writable: []string{space + "/tree", space + "/cache"}, ReadOnly: append(mounts, data+"/gateway"),
		}, []string{"bash", "--norc", "-c", script})
		check(t, err)
		check(t, shim.Start(t.Context(), program, space+"/run", shim.Spec{Command: command, GatewaySocket: data + "/gateway/socket"}))
		awaitSuccess(t, space+"/run")
	}
}

func awaitSuccess(t *testing.T, dir string) {
	conn, err := shim.Attach(dir)
	check(t, err)
	defer conn.Close()
	var output []byte
	for {
		record, ok, err := conn.Next()
		check(t, err)
		switch {
		case !ok:
			<-conn.Wake()
		case record.Kind == journal.KindDenial:
			t.Error(record.Denial.Explain(nil))
		case record.Kind != journal.KindExit:
			output = fmt.Appendln(output, string(record.Data))
		case record.Exit.Code != 0:
			t.Fatalf("exit %+v\n%s", record.Exit, output)
		default:
			return
		}
	}
}

func mirrorsAt(origin string) map[string]string {
	return map[string]string{"GOPROXY": origin + "/go", "GOSUMDB": "off", "npm_config_registry": origin + "/npm/", "PIP_INDEX_URL": origin + "/pip/simple"}
}

func TestInstallFromLoopbackMirrorsThatNeedAPassword(t *testing.T) {
	t.Parallel()
	var fetched egresstest.Notes
	packages := registry(t, &fetched)
	server := egresstest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "marker" {
			http.Error(w, "no password", http.StatusForbidden)
			return
		}
		packages.ServeHTTP(w, r)
	}))
	address := server.Listener.Addr().String()
	workspace(t, &egresstest.Network{Servers: map[string]*httptest.Server{address: server}}, mirrorsAt("http://me:marker@"+address), nil)(install)
	fetched.Expect(t, ".zip", ".tgz", ".whl")
}

func TestInstallThroughTheHostsProxyAndThenFromTheSharedCache(t *testing.T) {
	t.Parallel()
	var fetched egresstest.Notes
	server := httptest.NewTLSServer(registry(t, &fetched))
	defer server.Close()
	outside := &egresstest.Network{Names: map[string][]string{"example.com": {"203.0.113.7"}}, Servers: map[string]*httptest.Server{"203.0.113.7:443": server}}
	office := &egresstest.Network{Servers: map[string]*httptest.Server{
		"proxy.test:3128": egresstest.Serve(t, open(t, outside, egress.Config{Token: "marker", Lists: []team.Network{{Allow: []string{"example.com"}}}})),
	}}
	env := mirrorsAt("https://example.com")
	env["HTTPS_PROXY"] = "http://me:marker@proxy.test:3128"
	for _, key := range strings.Fields("SSL_CERT_FILE NODE_EXTRA_CA_CERTS PIP_CERT") {
		env[key] = "$HOME/ca.pem"
	}
	space := workspace(t, office, env, map[string]string{"ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))})
	space(install + editCaches)
	fetched.Expect(t, ".zip", ".tgz", ".whl")
	space(install)
	fetched.Expect(t)
}

func TestASecondSpaceDownloadsNothingFromLoopbackMirrorsAndSeesNoEdit(t *testing.T) {
	t.Parallel()
	var fetched egresstest.Notes
	server := egresstest.Serve(t, registry(t, &fetched))
	network := &egresstest.Network{Servers: map[string]*httptest.Server{server.Listener.Addr().String(): server}}
	space := workspace(t, network, mirrorsAt(server.URL), nil)
	space(install + editCaches)
	fetched.Expect(t, ".zip", ".tgz", ".whl")
	space(install)
	fetched.Expect(t)
}

func TestAScopedRegistryGetsItsPasswordOverHTTPS(t *testing.T) {
	t.Parallel()
	var fetched egresstest.Notes
	packages := registry(t, &fetched)
	guarded := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer marker" {
			http.Error(w, "no password", http.StatusForbidden)
			return
		}
		r.URL.Path = strings.Replace(r.URL.Path, "/@own/", "/", 1)
		r.URL.RawPath = ""
		packages.ServeHTTP(w, r)
	})
	secure := httptest.NewTLSServer(guarded)
	defer secure.Close()
	network := &egresstest.Network{
		Names:   map[string][]string{"example.com": {"203.0.113.7"}},
		Servers: map[string]*httptest.Server{"203.0.113.7:443": secure},
	}
	workspace(t, network, map[string]string{"SSL_CERT_FILE": "$HOME/ca.pem"}, map[string]string{
		"ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})),
		".npmrc": "@own:registry=https://example.com/npm/\n//example.com/:_authToken=marker\n",
	})(`set -e; echo {} >package.json; npm install --fetch-retries 0 --no-audit --no-update-notifier @own/tiny; test -f node_modules/@own/tiny/package.json`)
	fetched.Expect(t, ".tgz")
}
