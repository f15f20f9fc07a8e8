//go:build linux

package main

import (
	"crypto/rand"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dispatch/dispatch/internal/temporal/contract"
	"github.com/dispatch/dispatch/internal/temporal/engine"
)

const (
	// hostCapacity is how many runs each host of a fleet takes at once.
	hostCapacity = 6
	fleetSteps   = 4
)

// fleet is several hosts on one PostgreSQL database and one Temporal, each in a network namespace of its own.
type fleet struct {
	*lab
	hosts []*server
	// shared are the processes of PostgreSQL and Temporal.
	shared func() []process
}

// newFleet starts that many hosts, whose model takes latency for each reply.
func (l *lab) newFleet(database *postgres, hosts int, latency time.Duration) *fleet {
	cluster := must(engine.Open(l.ctx, engine.Config{
		Program:          filepath.Join(l.bin, "dispatch-temporal"),
		Dir:              must(os.MkdirTemp(l.dir, "temporal")),
		SearchAttributes: contract.Attributes(),
		Log:              slog.New(slog.DiscardHandler),
	}))
	l.onClose(func() { check(cluster.Close()) })
	settings := []string{database.newDatabase(), "DISPATCH_SECRET=" + rand.Text() + rand.Text(), fmt.Sprint("DISPATCH_CAPACITY=", hostCapacity)}
	var temporalAddress string
	for _, pair := range cluster.Exports() {
		name, value, _ := strings.Cut(pair, "=")
		switch name {
		case "TEMPORAL_ADDRESS":
			temporalAddress = value
			settings = append(settings, "DISPATCH_"+pair)
		case "TEMPORAL_API_KEY":
			settings = append(settings, "DISPATCH_"+pair)
		}
	}

	f := &fleet{lab: l, shared: func() []process { return append(database.postmaster.family(), process(strconv.Itoa(cluster.PID()))) }}
	model := &slowModel{Handler: forgetful(editingScript(fleetSteps)), delay: latency}
	var networks []*network
	for range hosts {
		n := must(l.newNetwork())
		n.reach(database.address)
		n.reach(temporalAddress)
		host := l.install(l.bin, l.dir, model, append(settings, "DISPATCH_LISTEN="+n.publish())...)
		networks = append(networks, n)
		f.hosts = append(f.hosts, host)
	}
	for i, n := range networks {
		// A run is given the address of the first host's model, wherever it is placed.
		n.reach(strings.TrimPrefix(f.hosts[0].modelURL, "http://"))
		f.hosts[i].modelURL = f.hosts[0].modelURL
		check(n.inside(f.hosts[i].start))
	}
	return f
}

// runsPerSecond submits enough runs to fill each host that many times, through all the hosts in turn, and waits for them.
func (f *fleet) runsPerSecond(rounds int) float64 {
	repo := f.generatedRepo(100)
	runs := rounds * hostCapacity * len(f.hosts)
	var submitted atomic.Int64
	elapsed := together(runs, func() {
		host := f.hosts[int(submitted.Add(1))%len(f.hosts)]
		host.await(host.submit(repo))
	})
	return float64(runs) / elapsed.Seconds()
}

// fleetThroughput compares how many runs three hosts finish in a second with one host's number. All the hosts share this machine's
// cores. So it does that twice: with a slow model, where each host's capacity is the limit, and with an instant one, where the CPU is.
func fleetThroughput(l *lab) []result {
	if _, err := l.newNetwork(); err != nil {
		return []result{{measure: "runs a second, three hosts against one", verdict: "not run: it needs root and the program ip: " + err.Error()}}
	}
	database := l.startPostgres()
	measure := func(hosts int, latency time.Duration) float64 {
		const rounds = 3
		f := l.newFleet(database, hosts, latency)
		f.runsPerSecond(1) // Each host makes its mirror.
		before := usageOf(f.shared(), process.cpuSeconds).total()
		rate := f.runsPerSecond(rounds)
		used := usageOf(f.shared(), process.cpuSeconds).total() - before
		log.Printf("fleet: %d hosts, a model that takes %s: %.1f runs a second, each with %.0f ms of CPU in PostgreSQL and Temporal",
			hosts, latency, rate, 1000*used/float64(rounds*hostCapacity*hosts))
		for _, host := range f.hosts {
			host.stop()
		}
		return rate
	}
	line := func(name string, latency time.Duration) result {
		one := measure(1, latency)
		three := measure(3, latency)
		return result{
			measure:  "runs a second, three hosts against one, " + name,
			ours:     fmt.Sprintf("%.1f/s", three),
			baseline: fmt.Sprintf("%.1f/s", one),
			ratio:    fmt.Sprintf("%.2f", three/one),
		}
	}
	return []result{line("model at 1 s", time.Second), line("instant model", 0)}
}
