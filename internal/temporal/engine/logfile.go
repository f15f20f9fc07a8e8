package engine

import "gopkg.in/natefinch/lumberjack.v2"

// maxLogMiB is the size at which the bundled server's log is rotated.
const maxLogMiB = 8

// logFile takes the bundled server's output. It keeps the newest part at path, and the part before it in
// one more file that has the time of the rotation in its name.
type logFile struct {
	path   string
	logger *lumberjack.Logger
}

func newLogFile(path string, maxMiB int) *logFile {
	return &logFile{path: path, logger: &lumberjack.Logger{Filename: path, MaxSize: maxMiB, MaxBackups: 1}}
}

// Write drops what it cannot store. Returning an error would close the server's output pipe, and so end the server.
func (l *logFile) Write(data []byte) (int, error) {
	_, _ = l.logger.Write(data)
	return len(data), nil
}

func (l *logFile) close() {
	_ = l.logger.Close() // Nothing is buffered, so nothing can be lost.
}
