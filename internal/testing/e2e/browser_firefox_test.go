package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/chromedp/chromedp/kb"
	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// firefoxSettings keep Firefox from resolving any name, and so on loopback.
const firefoxSettings = `
user_pref("network.dns.disabled", true);
user_pref("network.trr.mode", 5);
user_pref("network.proxy.type", 0);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("dom.ipc.processPrelaunch.enabled", false);
`

// firefox is a page in Firefox, driven through WebDriver BiDi. It always has the light colour scheme.
type firefox struct {
	conn   *websocket.Conn
	page   string
	lastID int
}

// bidiParams are the parameters of a BiDi command, which differ for each.
type bidiParams map[string]any

func (w *world) startFirefox() *firefox {
	program, err := exec.LookPath("firefox")
	if err != nil {
		program = testenv.Tool(w.t, "firefox-esr")
	}
	profile := filepath.Dir(w.write("firefox/user.js", firefoxSettings))
	cmd := exec.Command(program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0", "about:blank")
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + profile}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	w.check(cmd.Start())
	w.t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
	})

	var server struct {
		Port int `json:"ws_port"`
	}
	w.eventually("Firefox to listen", func() bool {
		written, err := os.ReadFile(filepath.Join(profile, "WebDriverBiDiServer.json"))
		return err == nil && json.Unmarshal(written, &server) == nil
	})
	conn, _, err := websocket.Dial(w.context(), fmt.Sprintf("ws://127.0.0.1:%d/session", server.Port), nil) //nolint:bodyclose // Dial closes it
	w.check(err)
	w.t.Cleanup(func() { _ = conn.CloseNow() })
	conn.SetReadLimit(64 << 20)

	f := &firefox{conn: conn}
	_, err = callFirefox[struct{}](f, "session.new", bidiParams{"capabilities": bidiParams{}})
	w.check(err)
	opened, err := callFirefox[struct{ Context string }](f, "browsingContext.create", bidiParams{"type": "tab"})
	w.check(err)
	f.page = opened.Context
	return f
}

// callFirefox sends a command, and returns its result. Nothing subscribes to events, so the next message is the answer.
func callFirefox[Result any](f *firefox, method string, params bidiParams) (Result, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var answer struct {
		Result         Result
		Error, Message string
	}
	f.lastID++
	if err := wsjson.Write(ctx, f.conn, bidiParams{"id": f.lastID, "method": method, "params": params}); err != nil {
		return answer.Result, fmt.Errorf("send %s: %w", method, err)
	}
	if err := wsjson.Read(ctx, f.conn, &answer); err != nil {
		return answer.Result, fmt.Errorf("read the answer to %s: %w", method, err)
	}
	if answer.Error != "" {
		return answer.Result, fmt.Errorf("%s: %s: %s", method, answer.Error, answer.Message)
	}
	return answer.Result, nil
}

// bidiValue is a script's value. Only those of plain types, and arrays of them, are read.
type bidiValue struct {
	Type  string
	Value json.RawMessage
}

func (v bidiValue) asJSON() (json.RawMessage, error) {
	switch v.Type {
	case "string", "number", "boolean":
		return v.Value, nil
	case "array":
		var items []struct{ Value json.RawMessage }
		if err := json.Unmarshal(v.Value, &items); err != nil {
			return nil, err
		}
		values := make([]json.RawMessage, len(items))
		for i, item := range items {
			values[i] = item.Value
		}
		return json.Marshal(values)
	}
	return nil, fmt.Errorf("the script's value has the type %s", v.Type)
}

func (f *firefox) evaluate(script string) (json.RawMessage, error) {
	evaluated, err := callFirefox[struct {
		Result           bidiValue
		ExceptionDetails *struct{ Text string }
	}](f, "script.evaluate", bidiParams{"expression": script, "awaitPromise": true, "target": bidiParams{"context": f.page}})
	if err != nil {
		return nil, err
	}
	if evaluated.ExceptionDetails != nil {
		return nil, errors.New(evaluated.ExceptionDetails.Text)
	}
	return evaluated.Result.asJSON()
}

// command sends a command that is about the page, and has no result.
func (f *firefox) command(method string, params bidiParams) error {
	params["context"] = f.page
	_, err := callFirefox[struct{}](f, method, params)
	return err
}

func (f *firefox) navigate(address string) error {
	return f.command("browsingContext.navigate", bidiParams{"url": address, "wait": "complete"})
}

func (f *firefox) press(keys string) error {
	special := map[string]string{kb.Tab: "\uE004", kb.Enter: "\uE006", kb.Escape: "\uE00C", kb.ArrowUp: "\uE013", kb.ArrowDown: "\uE015"}
	var actions []bidiParams
	for _, letter := range keys {
		key, isSpecial := special[string(letter)]
		if !isSpecial {
			key = string(letter)
		}
		actions = append(actions, bidiParams{"type": "keyDown", "value": key}, bidiParams{"type": "keyUp", "value": key})
	}
	return f.command("input.performActions", bidiParams{"actions": []bidiParams{{"type": "key", "id": "keyboard", "actions": actions}}})
}

func (f *firefox) screen(width, height int64, _ string) error {
	return f.command("browsingContext.setViewport", bidiParams{"viewport": bidiParams{"width": width, "height": height}})
}

func (f *firefox) screenshot() ([]byte, error) {
	picture, err := callFirefox[struct{ Data []byte }](f, "browsingContext.captureScreenshot", bidiParams{"context": f.page})
	return picture.Data, err
}
