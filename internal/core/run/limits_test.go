package run

import "testing"

func TestSizes(t *testing.T) {
	for text, want := range map[string]Size{"512M": 512 * MiB, "4g": 4 * GiB, "1.5 GiB": 1536 * MiB, "2GB": 2 * GiB, "1025B": 1025, "0": 0} {
		var got, again Size
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("%q is %d, %v", text, got, err)
		}
		written, _ := got.MarshalText()
		if err := again.UnmarshalText(written); err != nil || again != want {
			t.Errorf("%q came back as %d, %v", written, again, err)
		}
	}
	for _, text := range []string{"", "512", "-1G", "0G", "NaNG", "1e30T", "4 gigs", "G"} {
		if err := new(Size).UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q was taken for a size", text)
		}
	}
}

func TestOnlyTheOwnerRaisesTheMemoryLimit(t *testing.T) {
	host := HostLimits{Run: ResourceLimits{Memory: 2 * GiB}, TotalMemory: 4 * GiB}
	for _, c := range []struct {
		user        string
		asked, gets Size
		refused     bool
	}{
		{Owner, 0, 2 * GiB, false},
		{Owner, 3 * GiB, 3 * GiB, false},
		{Owner, 5 * GiB, 4 * GiB, true},
		{"member", GiB, GiB, false},
		{"member", 3 * GiB, 2 * GiB, true},
	} {
		r := Run{Log: Log{ActingUserID: c.user}, Terms: Terms{Memory: c.asked}}
		if got, err := host.For(r).Memory, host.CheckMemory(c.asked, c.user); got != c.gets || (err != nil) != c.refused {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}
