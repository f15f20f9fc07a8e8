package sandbox

import (
	"os"
	"path/filepath"
)

// systemEnv returns the variables that Windows programs read in place of HOME and TMPDIR, and those that they need to start
// at all.
func systemEnv(home, temp string) []string {
	env := []string{
		"USERPROFILE=" + home, "TEMP=" + temp, "TMP=" + temp,
		"APPDATA=" + filepath.Join(home, "AppData", "Roaming"), "LOCALAPPDATA=" + filepath.Join(home, "AppData", "Local"),
	}
	for _, key := range []string{
		"SystemRoot", "SystemDrive", "windir", "ComSpec", "PATHEXT", "OS", "USERNAME", "ProgramData", "ProgramFiles",
		"ProgramFiles(x86)", "PROCESSOR_ARCHITECTURE", "NUMBER_OF_PROCESSORS",
	} {
		if value, set := os.LookupEnv(key); set {
			env = append(env, key+"="+value)
		}
	}
	return env
}
