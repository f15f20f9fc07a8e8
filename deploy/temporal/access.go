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

// apiKey opens the frontend and the UI.
type apiKey string

func (k apiKey) opens(authorizationHeader string) bool {
	return subtle.ConstantTimeCompare([]byte(authorizationHeader), []byte("Bearer "+k)) == 1
}

// GetClaims makes whoever holds the key an administrator.
func (k apiKey) GetClaims(info *authorization.AuthInfo) (*authorization.Claims, error) {
	if !k.opens(info.AuthToken) {
		return &authorization.Claims{}, nil
	}
	return &authorization.Claims{Subject: "owner", System: authorization.RoleAdmin}, nil
}

// adminsOnly differs from Temporal's default authorizer in telling strangers nothing, not even the version.
type adminsOnly struct{}

// Authorize admits the key's holder and the server's own services.
func (adminsOnly) Authorize(_ context.Context, claims *authorization.Claims, _ *authorization.CallTarget) (authorization.Result, error) {
	if claims == nil || claims.System != authorization.RoleAdmin {
		return authorization.Result{Decision: authorization.DecisionDeny, Reason: "the API key is missing or wrong: `dispatch env` prints it"}, nil
	}
	return authorization.Result{Decision: authorization.DecisionAllow}, nil
}

// internodeTLS closes the internal ports, which check no key, to all but this process:
// they demand a certificate whose private key never leaves its memory.
func internodeTLS() (config.GroupTLS, error) {
	const name = "temporal.internal"
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return config.GroupTLS{}, err
	}
	// No change of the clock may invalidate it.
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
	cert := encode("CERTIFICATE", certDER)
	return config.GroupTLS{
		Server: config.ServerTLS{CertData: cert, KeyData: encode("PRIVATE KEY", keyDER), ClientCAData: []string{cert}, RequireClientAuth: true},
		Client: config.ClientTLS{ServerName: name, RootCAData: []string{cert}},
	}, nil
}

func encode(kind string, der []byte) string {
	return base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}
