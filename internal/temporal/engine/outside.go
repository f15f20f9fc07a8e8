package engine

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"go.temporal.io/sdk/client"
)

// outsideOptions returns the address, the credentials and the TLS settings of an outside cluster.
func (c Config) outsideOptions() (client.Options, error) {
	options := client.Options{HostPort: c.Address}
	if _, port, err := net.SplitHostPort(c.Address); err != nil || port == "" {
		return options, fmt.Errorf("the Temporal address %q is not HOST:PORT, such as temporal.example.com:7233", c.Address)
	}
	if c.APIKey != "" {
		options.Credentials = client.NewAPIKeyStaticCredentials(c.APIKey)
	}
	if !c.usesTLS() {
		options.ConnectionOptions.TLSDisabled = true
		return options, nil
	}
	var err error
	options.ConnectionOptions.TLS, err = c.tlsConfig()
	return options, err
}

// usesTLS reports whether TLS is asked for or implied. An API key implies it, unless the key never leaves this machine.
func (c Config) usesTLS() bool {
	if c.TLS || c.TLSCert != "" || c.TLSKey != "" || c.TLSCA != "" {
		return true
	}
	return c.APIKey != "" && !isLoopback(c.Address)
}

func isLoopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return false
	}
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

func (c Config) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{}
	if c.TLSCert != "" || c.TLSKey != "" {
		pair, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
		if err != nil {
			return nil, fmt.Errorf("the Temporal client certificate %q and its key %q must both be PEM files: %w", c.TLSCert, c.TLSKey, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if c.TLSCA != "" {
		pem, err := os.ReadFile(c.TLSCA)
		if err != nil {
			return nil, fmt.Errorf("read Temporal's CA certificate: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate: name the file of the CA that signed Temporal's", c.TLSCA)
		}
	}
	return config, nil
}

// exports returns the variables that point the temporal CLI at this cluster.
// TEMPORAL_TLS is always among them, because the CLI would otherwise infer TLS from an API key.
func (c Config) exports() []string {
	pairs := []string{
		"TEMPORAL_ADDRESS=" + c.Address,
		"TEMPORAL_NAMESPACE=" + c.Namespace,
		"TEMPORAL_TLS=" + strconv.FormatBool(c.usesTLS()),
	}
	if c.APIKey != "" {
		pairs = append(pairs, "TEMPORAL_API_KEY="+c.APIKey)
	}
	for _, file := range []struct{ variable, path string }{
		{"TEMPORAL_TLS_CLIENT_CERT_PATH", c.TLSCert},
		{"TEMPORAL_TLS_CLIENT_KEY_PATH", c.TLSKey},
		{"TEMPORAL_TLS_SERVER_CA_CERT_PATH", c.TLSCA},
	} {
		if file.path == "" {
			continue
		}
		if path, err := filepath.Abs(file.path); err == nil {
			pairs = append(pairs, file.variable+"="+path)
		}
	}
	return pairs
}
