package background

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestLoopSchedule(t *testing.T) {
	const s = time.Second
	// Every round takes a second, and the second round fails. Each loop is stopped after 30 seconds.
	tests := map[string]struct {
		loop   Loop
		wakeAt time.Duration
		want   []time.Duration
	}{
		"interval":       {loop: Loop{Interval: 10 * s}, want: []time.Duration{0, 11 * s, 22 * s}},
		"first delay":    {loop: Loop{FirstDelay: 9 * s, Interval: 10 * s}, want: []time.Duration{9 * s, 20 * s}},
		"fixed rate":     {loop: Loop{Interval: 12 * s, FixedRate: true}, want: []time.Duration{0, 12 * s, 24 * s}},
		"retry interval": {loop: Loop{Interval: 10 * s, RetryInterval: 2 * s}, want: []time.Duration{0, 11 * s, 14 * s, 25 * s}},
		"woken early":    {loop: Loop{Interval: 20 * s}, wakeAt: 5 * s, want: []time.Duration{0, 5 * s, 26 * s}},
		"only woken":     {wakeAt: 5 * s, want: []time.Duration{0, 5 * s}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				var got []time.Duration
				wake := make(chan struct{}, 1)
				if test.wakeAt > 0 {
					time.AfterFunc(test.wakeAt, func() { wake <- struct{}{} })
				}
				loop := test.loop
				loop.Wake = wake
				loop.Step = func(context.Context) error {
					got = append(got, time.Since(began))
					time.Sleep(s)
					if len(got) == 2 {
						return errors.New("failed")
					}
					return nil
				}
				stop := loop.Start(t.Context())
				time.Sleep(30 * s)
				stop()
				if diff := cmp.Diff(test.want, got); diff != "" {
					t.Errorf("rounds began at (-want +got):\n%s", diff)
				}
			})
		})
	}
}

func TestStopWaitsForTheRound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		finished := false
		stop := Loop{Step: func(ctx context.Context) error {
			<-ctx.Done()
			time.Sleep(time.Second)
			finished = true
			return nil
		}}.Start(t.Context())
		synctest.Wait()
		stop()
		if !finished {
			t.Error("stop returned while the round was under way")
		}
	})
}
