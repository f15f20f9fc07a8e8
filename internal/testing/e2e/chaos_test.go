package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

const (
	chaosDispatches = 20
	chaosSteps      = 8
	// chaosOutput plus a step's number is the output tokens of its reply, which tells the steps' bills apart.
	chaosOutput = 1000
)

// chaosScript has each step append its number to a file, so that a repeated side effect shows in the saved work.
func chaosScript() string {
	script := "scenes:\n- steps:\n"
	for step := range chaosSteps {
		script += fmt.Sprintf("  - {text: now for step %[1]d, shell: 'echo %[1]d >> effects; echo ok; sleep 1', delay: 20ms, usage: {input: 100, output: %d}}\n", step, chaosOutput+step)
	}
	return script + fmt.Sprintf("  - {text: All steps are done., repeat: %d, usage: {input: 100, output: %d}}\n", 1+run.MaxRecoveries, chaosOutput+chaosSteps) +
		strings.ReplaceAll(diamondScenes, "\n  ", "\n")
}

func numberFromEnv(t *testing.T, name string, fallback uint64) uint64 {
	t.Helper()
	n, err := strconv.ParseUint(cmp.Or(os.Getenv(name), fmt.Sprint(fallback)), 10, 64)
	if err != nil {
		t.Fatalf("%s must be a whole number: %v", name, err)
	}
	return n
}

// TestChaos keeps 20 dispatches going while it kills every kind of process, and then checks that nothing was lost
// or doubled. The seed fixes the order of the faults and the pauses between them.
func TestChaos(t *testing.T) {
	t.Parallel()
	faults, seed := numberFromEnv(t, "DISPATCH_CHAOS_FAULTS", 8), numberFromEnv(t, "DISPATCH_CHAOS_SEED", uint64(rand.Uint32()))
	t.Logf("DISPATCH_CHAOS_SEED=%d DISPATCH_CHAOS_FAULTS=%d", seed, faults)
	for name, postgres := range map[string]bool{"sqlite": false, "postgres": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := &chaos{
				world:  newWorld(t, setup{script: chaosScript(), postgres: postgres, serverKey: true}),
				random: rand.New(rand.NewPCG(seed, 0)), injected: map[string]int{}, struck: map[string]bool{},
			}
			stopWatching := c.watchAgents()
			defer stopWatching()
			c.inject(int(faults))
			c.audit()
			c.orchestrate(2 + int(faults)/4)
		})
	}
}

type chaos struct {
	*world
	random   *rand.Rand
	injected map[string]int
	accepted []string
	// struck holds the runs whose agent or shim was killed. No other may lose its process.
	struck map[string]bool
}

// fault is one kind of harm. inject takes a random number, and reports whether it hit anything.
type fault struct {
	name   string
	inject func(random int) bool
}

func (c *chaos) faults() []fault {
	restart := func(signal syscall.Signal) func(int) bool {
		return func(int) bool { c.restart(signal); return true }
	}
	faults := []fault{
		{"kill dispatchd", restart(syscall.SIGKILL)}, {"stop dispatchd", restart(syscall.SIGTERM)},
		{"kill Temporal", func(int) bool { return c.killTemporal() }},
	}
	// These hit one run where the others hit all, so they come twice as often.
	for range 2 {
		faults = append(faults, fault{"kill an agent", c.strike(c.killAgent)}, fault{"kill a shim", c.strike(c.killShim)})
	}
	if !c.postgres {
		return faults
	}
	return append(faults, fault{"kill PostgreSQL", func(random int) bool {
		c.database.Kill()
		time.Sleep(time.Duration(random%1000) * time.Millisecond)
		c.database.Start(c.t)
		return true
	}})
}

func (c *chaos) strike(kill func(run.Log) bool) func(int) bool {
	return func(random int) bool {
		live := slices.DeleteFunc(c.runs(), func(l run.Log) bool { return l.Status != run.Running })
		if len(live) == 0 {
			return false
		}
		victim := live[random%len(live)]
		hit := kill(victim)
		c.struck[victim.ID] = c.struck[victim.ID] || hit
		return hit
	}
}

// inject deals the faults from a shuffled deck, so that even a short trial has every kind.
func (c *chaos) inject(count int) {
	var deck []fault
	for range count {
		if len(deck) == 0 {
			deck = c.faults()
			c.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		pause, random := time.Duration(c.random.IntN(1000))*time.Millisecond, c.random.Int()
		c.eventually("a chance to "+deck[0].name, func() bool {
			c.topUp()
			time.Sleep(pause)
			return deck[0].inject(random)
		})
		c.injected[deck[0].name]++
		deck = deck[1:]
	}
}

func (c *chaos) runs() (logs []run.Log) {
	ctx := c.context()
	c.check(client.Patiently(ctx, func() {}, func() (err error) {
		logs, err = client.Get[[]run.Log](ctx, c.api, "runs?limit=10000")
		return err
	}))
	return logs
}

func (c *chaos) open() []run.Log { return slices.DeleteFunc(c.runs(), run.Log.Closed) }

// topUp replaces the dispatches that have ended. A request that fails for a fault's sake promised nothing.
func (c *chaos) topUp() {
	for range chaosDispatches - len(c.open()) {
		request := run.Request{Prompt: "take every step", Repos: []run.Source{{Location: c.repo}}}
		l, err := client.Post[run.Log](c.context(), c.api, "runs", api.Submission{Request: request})
		if err == nil {
			c.accepted = append(c.accepted, l.ID)
		} else if client.IsMistake(err) {
			c.t.Fatal(err)
		}
	}
}

// watchAgents reports any space of this world that has two live agents, until the returned function is called.
func (c *chaos) watchAgents() (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			agents := map[string]int{}
			entries, _ := os.ReadDir("/proc")
			for _, entry := range entries {
				pid, err := strconv.Atoi(entry.Name())
				if err != nil || !isHarness(pid) {
					continue
				}
				tree, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid))
				if other := agents[tree]; strings.HasPrefix(tree, c.dir) && other != 0 && isHarness(other) {
					c.t.Errorf("two live agents, %d and %d, in %s", other, pid, tree)
					return
				}
				agents[tree] = pid
			}
			select {
			case <-stopping:
				return
			case <-time.After(400 * time.Millisecond):
			}
		}
	}()
	return func() { close(stopping); <-stopped }
}
