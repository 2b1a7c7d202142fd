package userspace

import "testing"

func TestDefaultDirectories(t *testing.T) {
	const pins = "/sys/fs/bpf/cutwater"
	xdg := map[string]string{"HOME": "/home/u", "XDG_STATE_HOME": "/state", "XDG_RUNTIME_DIR": "/run/user/7"}
	for name, test := range map[string]struct {
		user        int
		environment map[string]string
		want        Appliance
	}{
		"root ignores XDG": {0, xdg, Appliance{"/run/cutwater", "/var/lib/cutwater", pins}},
		"XDG":              {7, xdg, Appliance{"/run/user/7/cutwater", "/state/cutwater", pins}},
		"only a home": {7, map[string]string{"HOME": "/home/u", "XDG_STATE_HOME": "relative"},
			Appliance{"/home/u/.local/state/cutwater", "/home/u/.local/state/cutwater", pins}},
		"nothing": {7, nil, Appliance{PinDir: pins}},
	} {
		if got := defaultAppliance(test.user, func(key string) string { return test.environment[key] }); got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

func TestUnknownDirectoryIsRefusedRatherThanStoringNothing(t *testing.T) {
	appliance := Appliance{RunDir: t.TempDir(), PinDir: t.TempDir()}
	if _, err := appliance.Bans(t.Context()); err == nil {
		t.Error("an empty state directory was accepted")
	}
}
