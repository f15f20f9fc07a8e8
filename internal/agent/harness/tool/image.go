package tool

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"

	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/platform/picture"
)

// readImage returns an image for the model to look at. name is the file's path as the model wrote it.
func readImage(name, mediaType string, file io.Reader) (chat.Result, error) {
	data, err := io.ReadAll(io.LimitReader(file, picture.MaxFileBytes+1))
	if err != nil {
		return chat.Result{}, err
	}
	shown, err := picture.Fit(data, mediaType, picture.MaxShownBytes)
	if err != nil {
		return chat.Result{}, fmt.Errorf("%s %w", name, err)
	}
	text := fmt.Sprintf("%s, %d bytes, %d×%d pixels", mediaType, len(data), shown.Original.X, shown.Original.Y)
	if !bytes.Equal(shown.Data, data) {
		text += fmt.Sprintf(", shown at %d×%d", shown.Size.X, shown.Size.Y)
	}
	return chat.Result{Text: text, Image: &chat.Image{MediaType: shown.MediaType, Base64: base64.StdEncoding.EncodeToString(shown.Data)}}, nil
}
