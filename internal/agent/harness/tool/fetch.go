package tool

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	htmltomarkdown "github.com/JohannesKaufmann/html-to-markdown/v2"
	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/picture"
	"golang.org/x/net/html/charset"
)

const (
	fetchTimeout = time.Minute
	// maxFetchBytes is how much of a response is read, and pageBytes how much of its text one call returns.
	maxFetchBytes = 10 << 20
	pageBytes     = 50 << 10
)

type fetchArgs struct {
	URL    string
	Offset int
}

// fetchTool reads a web page. It goes through the sandbox's proxy, so the run's allow-list applies.
func fetchTool() Tool {
	return define("web_fetch", "Read a web page as Markdown, or any other text or image at a URL. Only allowed hosts and localhost can be reached.",
		parameters{
			"url":    required("An http or https URL."),
			"offset": optional("integer", "The byte of the text to start at, for the next part of a long page."),
		},
		func(args fetchArgs) (Job, error) {
			address, err := url.Parse(args.URL)
			if err != nil || (address.Scheme != "http" && address.Scheme != "https") {
				return Job{}, errors.New("the url must start with https:// or http://")
			}
			return Job{
				Action: run.Action{Kind: run.ActionFetch, Command: args.URL},
				Run:    func(ctx context.Context, _ Caller) (chat.Result, error) { return fetch(ctx, args) },
			}, nil
		})
}

func fetch(ctx context.Context, args fetchArgs) (chat.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, args.URL, nil)
	if err != nil {
		return chat.Result{}, err
	}
	request.Header.Set("Accept", "text/markdown, text/html;q=0.9, */*;q=0.8")

	client := http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, OnProxyConnectResponse: explainRefusal}}
	response, err := client.Do(request)
	if err != nil {
		return chat.Result{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxFetchBytes))
	if err != nil {
		return chat.Result{}, fmt.Errorf("read the response: %w", err)
	}

	if detected := http.DetectContentType(body); picture.IsImage(detected) {
		return readImage(args.URL, detected, bytes.NewReader(body))
	}
	text, err := textOfResponse(response, body)
	if err != nil {
		return chat.Result{}, err
	}
	text = pageOf(text, args.Offset)
	if response.StatusCode >= http.StatusBadRequest {
		return chat.Result{Text: response.Status + "\n" + text, IsError: true}, nil
	}
	return chat.Result{Text: text}, nil
}

// explainRefusal turns the proxy's refusal of a tunnel into an error that has its reason, which the transport would drop.
func explainRefusal(_ context.Context, _ *url.URL, _ *http.Request, response *http.Response) error {
	if response.StatusCode == http.StatusOK {
		return nil
	}
	reason, _ := io.ReadAll(io.LimitReader(response.Body, 2000))
	return errors.New(cmp.Or(strings.TrimSpace(string(reason)), response.Status))
}

func textOfResponse(response *http.Response, body []byte) (string, error) {
	contentType := cmp.Or(response.Header.Get("Content-Type"), http.DetectContentType(body))
	if isBinary(body[:min(len(body), sniffBytes)]) {
		return "", fmt.Errorf("this is %s and not text: download it with curl", contentType)
	}
	if !strings.Contains(contentType, "html") {
		return string(body), nil
	}
	decoded, err := charset.NewReader(bytes.NewReader(body), contentType)
	if err != nil {
		return "", fmt.Errorf("decode the page: %w", err)
	}
	markdown, err := htmltomarkdown.ConvertReader(decoded, converter.WithDomain(response.Request.URL.String()))
	return string(markdown), err
}

func pageOf(text string, offset int) string {
	start := min(max(offset, 0), len(text))
	end := min(start+pageBytes, len(text))
	if end == len(text) {
		return text[start:]
	}
	return fmt.Sprintf("%s\n[… %d more bytes: call again with offset %d …]", text[start:end], len(text)-end, end)
}
