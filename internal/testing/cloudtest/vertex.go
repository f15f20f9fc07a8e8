package cloudtest

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/golang-jwt/jwt/v5"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// The settings of the stand-in for Vertex. It gives out GoogleToken for a valid assertion.
const (
	GoogleProject = "stand-in-project"
	GoogleRegion  = "europe-west1"
	GoogleToken   = "ya29.google-token-marker-9d4a71e0c5b2"
)

var serviceAccountKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return key
})

// ServiceAccount returns the key file of an account that signs in at the stand-in with this URL.
func ServiceAccount(url string) string {
	key := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(serviceAccountKey())})
	return fmt.Sprintf("{\n  \"type\": \"service_account\",\n  \"client_email\": \"agent@example.com\",\n  \"private_key\": %q,\n  \"token_uri\": %q\n}\n", key, url+"/token")
}

// Vertex serves Claude and Gemini from a handler of their plain APIs, to which it presents key. It is also Google's token endpoint.
func Vertex(model http.Handler, key string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /token", grantToken)
	publishers := "POST /v1/projects/" + GoogleProject + "/locations/" + GoogleRegion + "/publishers/"
	mux.HandleFunc(publishers+"{publisher}/models/{call}", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+GoogleToken {
			refuse(w, http.StatusUnauthorized, "Request had invalid authentication credentials.")
			return
		}
		body := readBody(r)
		if r.PathValue("publisher") == "google" {
			model.ServeHTTP(w, plainRequest(r, "/v1beta/models/"+r.PathValue("call")+"?"+r.URL.RawQuery, key, body))
			return
		}

		name, operation, _ := strings.Cut(r.PathValue("call"), ":")
		request := gjson.ParseBytes(body)
		wanted := "rawPredict"
		if request.Get("stream").Bool() {
			wanted = "streamRawPredict"
		}
		if operation != wanted || request.Get("model").Exists() || request.Get("anthropic_version").Str == "" || r.Header.Get("Anthropic-Version") != "" {
			refuse(w, http.StatusBadRequest, "The request is not one for %s.", operation)
			return
		}
		body, _ = sjson.SetBytes(body, "model", name)
		model.ServeHTTP(w, plainRequest(r, "/v1/messages", key, body))
	})
	return mux
}

func grantToken(w http.ResponseWriter, r *http.Request) {
	claims := jwt.MapClaims{}
	publicKey := func(*jwt.Token) (any, error) { return serviceAccountKey().Public(), nil }
	_, err := jwt.ParseWithClaims(r.FormValue("assertion"), claims, publicKey, jwt.WithValidMethods([]string{"RS256"}))
	if err != nil || claims["scope"] != "https://www.googleapis.com/auth/cloud-platform" {
		refuse(w, http.StatusBadRequest, "invalid_grant")
		return
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":3600}`, GoogleToken)
}
