package worker

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"time"

	"github.com/kelseyhightower/envconfig"
	"github.com/spf13/pflag"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Config is the server's configuration. Each field has a flag, whose help text explains it, and a DISPATCH_* variable.
// No field has an envconfig tag, since envconfig would then also read the name without the prefix, such as another program's DATABASE_URL.
type Config struct {
	Home       string
	Listen     string
	ConsoleURL string `split_words:"true"`
	TLSCert    string `split_words:"true"`
	TLSKey     string `split_words:"true"`
	Sandbox    string
	Worktree   string

	ObserveWrites bool `split_words:"true"`

	DatabaseURL string `split_words:"true"`

	TemporalUIListen  string `split_words:"true"`
	TemporalAddress   string `split_words:"true"`
	TemporalNamespace string `split_words:"true"`
	TemporalAPIKey    string `split_words:"true"`
	TemporalTLS       bool   `split_words:"true"`
	TemporalTLSCert   string `split_words:"true"`
	TemporalTLSKey    string `split_words:"true"`
	TemporalTLSCa     string `split_words:"true"`

	Secret string

	MetricsToken string `split_words:"true"`
	LogFormat    string `split_words:"true"`

	EmbeddingModel string `split_words:"true"`
	EmbeddingURL   string `split_words:"true"`
	EmbeddingKey   string `split_words:"true"`

	Pool         int
	Capacity     int
	HostGrace    run.Duration `split_words:"true"`
	SaveInterval run.Duration `split_words:"true"`

	RunMemory      run.Size `split_words:"true"`
	RunProcesses   int      `split_words:"true"`
	RunDisk        run.Size `split_words:"true"`
	RunOutput      run.Size `split_words:"true"`
	TotalMemory    run.Size `split_words:"true"`
	TotalProcesses int      `split_words:"true"`
	MinFreeMemory  run.Size `split_words:"true"`
	MinFreeDisk    run.Size `split_words:"true"`

	ParkAfter    run.Duration `split_words:"true"`
	KeepTrees    run.Duration `split_words:"true"`
	KeepCaches   run.Duration `split_words:"true"`
	KeepJournals run.Duration `split_words:"true"`
	KeepEvents   run.Duration `split_words:"true"`

	ForgePoll       run.Duration `split_words:"true"`
	RecoveryBackoff run.Duration `split_words:"true"`
	Debug           bool
}

var consoleURLPattern = regexp.MustCompile(`^https?://[\w.:\[\]-]+/?$`)

// ErrVersion means that the command line only asks for the version.
var ErrVersion = errors.New("the version was asked for")

// Configure reads the environment, and then the flags, which win. The help text goes to out.
func Configure(args []string, out io.Writer) (c Config, err error) {
	flags := pflag.NewFlagSet("dispatchd", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.SetOutput(out)
	flags.Usage = func() {
		fmt.Fprint(out, "dispatchd is the Dispatch server. It runs in the foreground.\n"+
			"Each flag has a variable: --database-url is DISPATCH_DATABASE_URL. Prefer those for secrets.\n\n")
		flags.PrintDefaults()
	}
	c.addServerFlags(flags)
	c.addTemporalFlags(flags)
	c.addSecretAndSearchFlags(flags)
	c.addLimitFlags(flags)
	c.addDurationFlags(flags)
	c.addMonitoringFlags(flags)
	showVersion := flags.Bool("version", false, "print the version and exit (this one has no variable)")

	// Declaring the flags has set the defaults. A variable that is not set leaves its field alone, and so does a flag that is not given.
	err = envconfig.Process("dispatch", &c)
	if bad, ok := errors.AsType[*envconfig.ParseError](err); ok {
		return c, fmt.Errorf("%s cannot be %q: unset it, or see `dispatchd --help` for what it takes", bad.KeyName, bad.Value)
	}
	if err != nil {
		return c, fmt.Errorf("read the environment: %w", err)
	}
	if err := flags.Parse(args); err != nil {
		return c, fmt.Errorf("%w: see `dispatchd --help`", err)
	}
	if *showVersion {
		return c, ErrVersion
	}
	if flags.NArg() > 0 {
		return c, fmt.Errorf("dispatchd takes no arguments, and got %q: see dispatchd --help", flags.Arg(0))
	}
	return c, c.validate()
}

func (c *Config) validate() error {
	switch {
	case c.Capacity < 1 || c.Pool < 0 || c.HostGrace < run.Duration(time.Second):
		return errors.New("the capacity must be 1 or more, the pool 0 or more, and the host grace 1s or more")
	case c.ConsoleURL != "" && !consoleURLPattern.MatchString(c.ConsoleURL):
		return errors.New("the console's URL is a scheme and a host, with no path, such as https://dispatch.example.com:8443")
	case c.ForgePoll < run.Duration(100*time.Millisecond):
		return errors.New("the forges must be polled, and at most every 100ms: choose a duration such as 30s")
	case !slices.Contains([]string{"", "text", "json"}, c.LogFormat):
		return fmt.Errorf("unknown log format %q: choose text or json", c.LogFormat)
	case !slices.Contains([]string{"", "auto", "off"}, c.Sandbox):
		return fmt.Errorf("unknown sandbox %q: choose auto or off", c.Sandbox)
	case !slices.Contains([]string{"", "auto", "copy", "cow"}, c.Worktree):
		return fmt.Errorf("unknown worktree backend %q: choose auto, copy or cow", c.Worktree)
	}
	return c.validateLimits()
}

func (c *Config) addServerFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.Home, "home", "", "the data `folder` (default ~/.local/share/dispatch)")
	flags.StringVar(&c.Listen, "listen", "", "the API's `address`; beyond loopback it needs TLS (default: loopback, on the last port if that is free)")
	flags.StringVar(&c.ConsoleURL, "console-url", "", "the `URL` at which people reach the console, for the links in notifications (default: the loopback address)")
	flags.StringVar(&c.TLSCert, "tls-cert", "", "the certificate `file` with which to serve that address over TLS")
	flags.StringVar(&c.TLSKey, "tls-key", "", "its key `file`")
	flags.BoolVar(&c.ObserveWrites, "observe-writes", false, "report the writes that the sandbox denies; a signal can then interrupt a program's open")
	flags.Bool("unobserved", false, "")
	_ = flags.MarkDeprecated("unobserved", "it is the default now: leave it out") // This fails only for an unknown flag.
	flags.StringVar(&c.Sandbox, "sandbox", "auto", "auto, or off to let agents do all that this user can")
	flags.StringVar(&c.Worktree, "worktree", "auto", "auto, copy, or cow to refuse to start without copy-on-write")
	flags.StringVar(&c.DatabaseURL, "database-url", "", "a PostgreSQL `URL` (default: SQLite in the data folder)")
}

func (c *Config) addTemporalFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.TemporalUIListen, "temporal-ui-listen", "", "the `address` of the bundled Temporal UI; it is served over TLS if the API is (default: loopback, on the last port if that is free)")
	flags.StringVar(&c.TemporalAddress, "temporal-address", "", "an outside Temporal's `host:port` (default: the bundled server)")
	flags.StringVar(&c.TemporalNamespace, "temporal-namespace", "", "its `namespace` (default \"default\")")
	flags.StringVar(&c.TemporalAPIKey, "temporal-api-key", "", "its API `key`")
	flags.BoolVar(&c.TemporalTLS, "temporal-tls", false, "reach it over TLS")
	flags.StringVar(&c.TemporalTLSCert, "temporal-tls-cert", "", "the client's certificate `file`, for mTLS")
	flags.StringVar(&c.TemporalTLSKey, "temporal-tls-key", "", "the client's key `file`, for mTLS")
	flags.StringVar(&c.TemporalTLSCa, "temporal-tls-ca", "", "the `file` of the authority that signed its certificate")
}

func (c *Config) addSecretAndSearchFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.Secret, "secret", "", "a long random `text` that encrypts stored secrets (default: the file secret in the data folder)")
	flags.StringVar(&c.EmbeddingModel, "embedding-model", "", "the `model` that joins full-text search in finding messages and memories (default: none)")
	flags.StringVar(&c.EmbeddingURL, "embedding-url", "", "the base `URL` of its OpenAI-compatible API (default: OpenAI's)")
	flags.StringVar(&c.EmbeddingKey, "embedding-key", "", "its API `key`")
}

func (c *Config) addDurationFlags(flags *pflag.FlagSet) {
	flags.TextVar(&c.HostGrace, "host-grace", run.Duration(5*time.Minute), "move another host's runs on once it has been away for this `duration`")
	flags.TextVar(&c.SaveInterval, "save-interval", run.Duration(2*time.Minute), "save a live run's work to PostgreSQL, for other hosts, after each such `duration` (0: only at its end)")
	flags.TextVar(&c.ParkAfter, "park-after", run.Duration(30*time.Second), "free the unchanged files of a large worktree that has been idle for this `duration`; they come back when needed (0: never)")
	flags.TextVar(&c.KeepTrees, "keep-trees", 7*run.Day, "drop a worktree that has been idle for this `duration`; it is rebuilt from saved work when needed (0: never)")
	flags.TextVar(&c.KeepCaches, "keep-caches", 30*run.Day, "delete a repo's mirror this `duration` after its last use, unless saved work needs it, and likewise a downloaded package file (0: never)")
	flags.TextVar(&c.KeepJournals, "keep-journals", 7*run.Day, "delete a run's raw journal this `duration` after its end (0: never)")
	flags.TextVar(&c.KeepEvents, "keep-events", 365*run.Day, "delete a run's events and prompt this `duration` after its end; its log, reply and work stay (0: never)")
	flags.TextVar(&c.ForgePoll, "forge-poll", run.Duration(30*time.Second), "ask the forges what has changed after each such `duration`")
	flags.TextVar(&c.RecoveryBackoff, "recovery-backoff", run.Duration(time.Second), "wait this `duration` before a lost agent's first recovery, and longer before later ones")
}

func (c *Config) addMonitoringFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.MetricsToken, "metrics-token", "", "a long random `text` that opens /metrics only (default: the file metrics-token in the data folder)")
	flags.StringVar(&c.LogFormat, "log-format", "", "the log's `format`: text (the default) or json")
	flags.BoolVar(&c.Debug, "debug", false, "log more")
}
