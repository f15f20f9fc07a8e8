package cloudtest

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"
)

// AzureKey is the key of the stand-in for Azure. Its tokens are EntraToken followed by the resource that they are for.
const (
	AzureKey   = "azure-key-marker-61f8c3a0e97b2d45"
	EntraToken = "entra-token-marker-0a7e52c9-"
)

// azProgram stands in for `az account get-access-token`.
const azProgram = `#!/bin/sh
while [ $# -gt 0 ]; do
	case $1 in --resource | --scope) resource=${2%/.default} ;; esac
	shift
done
echo "{\"accessToken\": \"` + EntraToken + `$resource\", \"expires_on\": $(($(date +%s) + 3600))}"
`

// AzureEnv has a process sign in to Azure with a stand-in for the az program, and keeps the SDK from looking anywhere else.
// path is the PATH that follows that program's folder.
func AzureEnv(t *testing.T, path string) []string {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "az"), []byte(azProgram), 0o755); err != nil {
		t.Fatal(err)
	}
	return []string{"AZURE_TOKEN_CREDENTIALS=AzureCLICredential", "PATH=" + dir + ":" + path}
}

// Azure serves OpenAI's v1 API and Claude from a handler of their plain APIs, to which it presents key.
func Azure(model http.Handler, key string) http.Handler {
	mux := http.NewServeMux()
	for _, api := range []struct{ prefix, keyHeader, resource string }{
		{"/openai", "Api-Key", "https://cognitiveservices.azure.com"},
		{"/anthropic", "X-Api-Key", "https://ai.azure.com"},
	} {
		mux.HandleFunc("POST "+api.prefix+"/v1/{path...}", func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get(api.keyHeader) != AzureKey && r.Header.Get("Authorization") != "Bearer "+EntraToken+api.resource {
				refuse(w, http.StatusUnauthorized, "Access denied due to invalid subscription key or wrong API endpoint.")
				return
			}
			if r.URL.Query().Has("api-version") {
				refuse(w, http.StatusBadRequest, "API version not supported.")
				return
			}
			model.ServeHTTP(w, plainRequest(r, "/v1/"+r.PathValue("path"), key, readBody(r)))
		})
	}
	return mux
}
