package toolenv

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/html/charset"

	"github.com/dispatch/dispatch/internal/gateway/egress"
)

const mavenCentral = "https://repo.maven.apache.org/maven2"

// mavenLogging makes Maven print as it usually does. It reads this from the folder that has its settings.
const mavenLogging = `org.slf4j.simpleLogger.logFile=System.out
org.slf4j.simpleLogger.levelInBrackets=true
org.slf4j.simpleLogger.showLogName=false
org.slf4j.simpleLogger.showThreadName=false
org.slf4j.simpleLogger.warnLevelString=WARNING
`

// mavenVariable matches a reference to an environment variable in settings.xml, such as ${env.NEXUS_TOKEN}.
var mavenVariable = regexp.MustCompile(`\$\{env\.([^}]+)\}`)

// mavenSettings is the part of settings.xml that says where artifacts come from.
type mavenSettings struct {
	XMLName         xml.Name      `xml:"settings"`
	LocalRepository string        `xml:"localRepository,omitempty"`
	Proxies         []mavenProxy  `xml:"proxies>proxy"`
	Servers         []mavenServer `xml:"servers>server"`
	Mirrors         []mavenMirror `xml:"mirrors>mirror"`
}

type mavenProxy struct {
	ID            string `xml:"id"`
	Active        string `xml:"active,omitempty"`
	Protocol      string `xml:"protocol"`
	Host          string `xml:"host"`
	Port          string `xml:"port"`
	Username      string `xml:"username"`
	Password      string `xml:"password"`
	NonProxyHosts string `xml:"nonProxyHosts"`
}

type mavenServer struct {
	ID       string `xml:"id"`
	Username string `xml:"username"`
	Password string `xml:"password"`
}

type mavenMirror struct {
	ID       string `xml:"id"`
	MirrorOf string `xml:"mirrorOf"`
	URL      string `xml:"url"`
	Blocked  bool   `xml:"blocked,omitempty"`
}

// readMaven reads the user's mirrors, with their logins. Java trusts no certificate from the environment, so each mirror gets
// a stand-in, and so does Maven Central: only then can the gateway add logins and share downloads.
func (r *reader) readMaven() {
	file := filepath.Join(r.home, ".m2", "settings.xml")
	var settings mavenSettings
	if content := readSettingsFile(file); len(content) > 0 {
		decoder := xml.NewDecoder(bytes.NewReader(content))
		decoder.CharsetReader = charset.NewReaderLabel
		if decoder.Decode(&settings) != nil {
			r.fail("%s is not a valid file of Maven's settings; mend or remove it", file)
		}
	}

	firstMirror := len(r.Host.Mirrors)
	hasCentral := false
	for _, mirror := range settings.Mirrors {
		mirror.MirrorOf = strings.TrimSpace(mirror.MirrorOf)
		if !mirror.Blocked {
			mirror.URL = r.addMavenMirror(r.expandMaven(mirror.URL), r.mavenLogin(settings.Servers, mirror.ID))
		}
		r.mavenMirrors = append(r.mavenMirrors, mirror)
		hasCentral = hasCentral || coversCentral(mirror.MirrorOf)
	}
	if !hasCentral {
		r.mavenMirrors = append(r.mavenMirrors, mavenMirror{ID: "central", MirrorOf: "central", URL: r.addMavenMirror(mavenCentral, "")})
	}
	// Maven's own settings, which these replace, refuse other repositories without TLS.
	r.mavenMirrors = append(r.mavenMirrors, mavenMirror{ID: "no-plain-http", MirrorOf: "external:http:*", URL: "http://0.0.0.0/", Blocked: true})

	if i := slices.IndexFunc(settings.Proxies, func(proxy mavenProxy) bool { return strings.TrimSpace(proxy.Active) != "false" }); i >= 0 {
		proxy := settings.Proxies[i]
		address := url.URL{Scheme: "http", Host: net.JoinHostPort(r.expandMaven(proxy.Host), cmp.Or(r.expandMaven(proxy.Port), "8080"))}
		if proxy.Username != "" {
			address.User = url.UserPassword(r.expandMaven(proxy.Username), r.expandMaven(proxy.Password))
		}
		r.addToolProxy("Maven's proxy", address.String(), firstMirror)
	}
}

// coversCentral reports whether a mirrorOf, such as "*,!snapshots", takes in Maven Central.
func coversCentral(mirrorOf string) bool {
	names := strings.Split(strings.ReplaceAll(mirrorOf, " ", ""), ",")
	if slices.Contains(names, "!central") {
		return false
	}
	return slices.Contains(names, "central") || slices.Contains(names, "*") || slices.Contains(names, "external:*")
}

func (r *reader) addMavenMirror(address, login string) string {
	return r.addMirror("Maven's mirror", address, func(mirror *egress.Mirror) {
		mirror.Login = cmp.Or(login, mirror.Login)
		mirror.StandInOnly = true
		r.inventStandIn(mirror)
	})
}

func (r *reader) mavenLogin(servers []mavenServer, id string) string {
	for _, server := range servers {
		if server.ID == id && server.Password != "" {
			return egress.BasicAuth(url.UserPassword(r.expandMaven(server.Username), r.expandMaven(server.Password)))
		}
	}
	return ""
}

func (r *reader) expandMaven(value string) string {
	return mavenVariable.ReplaceAllStringFunc(strings.TrimSpace(value), func(reference string) string {
		return r.getenv(mavenVariable.FindStringSubmatch(reference)[1])
	})
}

// writeMavenSettings writes the machine-wide settings for one sandbox's Maven, which takes its proxy from nowhere else.
// It returns the variables that lead Maven to them. The agent's ~/.m2/settings.xml still applies on top.
func (m Machine) writeMavenSettings(spec Spec, proxy url.URL) (map[string]string, error) {
	dir := filepath.Join(spec.Config, "maven")
	if strings.ContainsFunc(dir, unicode.IsSpace) {
		return nil, nil // The mvn script would split the path, and fail.
	}
	settings := mavenSettings{LocalRepository: filepath.Join(spec.Cache, "maven"), Mirrors: m.mavenMirrors}
	for _, protocol := range []string{"http", "https"} {
		settings.Proxies = append(settings.Proxies, mavenProxy{
			ID:            "dispatch-" + protocol,
			Protocol:      protocol,
			Host:          proxy.Hostname(),
			Port:          proxy.Port(),
			Username:      proxyUser,
			Password:      "${env.MAVEN_PROXY_PASSWORD}",
			NonProxyHosts: strings.ReplaceAll(localHosts, ",", "|"),
		})
	}
	content, err := xml.Marshal(settings)
	if err != nil {
		return nil, err
	}
	err = errors.Join(
		os.MkdirAll(filepath.Join(dir, "logging"), 0o700),
		os.WriteFile(filepath.Join(dir, "settings.xml"), content, 0o600),
		os.WriteFile(filepath.Join(dir, "logging", "simplelogger.properties"), []byte(mavenLogging), 0o600),
	)
	// The mvn script passes MAVEN_DEBUG_OPTS to Java as it does MAVEN_OPTS, which people and repos often set anew.
	return map[string]string{"MAVEN_DEBUG_OPTS": "-Dmaven.conf=" + dir, "MAVEN_PROXY_PASSWORD": spec.Token}, err
}
