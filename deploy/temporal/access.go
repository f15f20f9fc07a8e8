package main

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/subtle"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"time"

	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/config"
)

// apiKey is the one secret that gives access to both the frontend and the UI.
type apiKey string

// matches reports whether the value of an Authorization header carries the key.
func (k apiKey) matches(authorizationHeader string) bool {
	return subtle.ConstantTimeCompare([]byte(authorizationHeader), []byte("Bearer "+k)) == 1
}

// GetClaims makes whoever holds the key an administrator.
func (k apiKey) GetClaims(info *authorization.AuthInfo) (*authorization.Claims, error) {
	if !k.matches(info.AuthToken) {
		return &authorization.Claims{}, nil
	}
	return &authorization.Claims{Subject: "owner", System: authorization.RoleAdmin}, nil
}

// adminsOnly refuses every call without the key. Temporal's default authorizer would still answer a few, such as for its version.
type adminsOnly struct{}

// Authorize admits the key's holder and the server's own services.
func (adminsOnly) Authorize(_ context.Context, claims *authorization.Claims, _ *authorization.CallTarget) (authorization.Result, error) {
	if claims == nil || claims.System != authorization.RoleAdmin {
		return authorization.Result{Decision: authorization.DecisionDeny, Reason: "the API key is missing or wrong: `dispatch env` prints it"}, nil
	}
	return authorization.Result{Decision: authorization.DecisionAllow}, nil
}

// internodeTLS protects the ports on which Temporal's services talk to each other. Those check no API key, so they are made to
// demand a client certificate. Its private key is made anew at each start, and never leaves this process's memory.
func internodeTLS() (config.GroupTLS, error) {
	const name = "temporal.internal"
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return config.GroupTLS{}, err
	}
	// The certificate is valid from 1970 and for a century, so that no change of the clock can invalidate it.
	template := &x509.Certificate{DNSNames: []string{name}, NotBefore: time.Unix(0, 0), NotAfter: time.Now().AddDate(100, 0, 0)}
	template.Subject.CommonName = name
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return config.GroupTLS{}, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return config.GroupTLS{}, err
	}
	cert := encodePEM("CERTIFICATE", certDER)
	return config.GroupTLS{
		Server: config.ServerTLS{CertData: cert, KeyData: encodePEM("PRIVATE KEY", keyDER), ClientCAData: []string{cert}, RequireClientAuth: true},
		Client: config.ClientTLS{ServerName: name, RootCAData: []string{cert}},
	}, nil
}

// encodePEM returns a PEM block in base64, which is how Temporal's configuration takes certificates and keys.
func encodePEM(kind string, der []byte) string {
	return base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}
