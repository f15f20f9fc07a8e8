package tool

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	_ "image/gif" // Registers the format.
	"image/jpeg"
	"image/png"
	"io"

	"golang.org/x/image/draw"
	_ "golang.org/x/image/webp" // Registers the format.

	"github.com/dispatch/dispatch/internal/core/chat"
)

const (
	// maxImageFileBytes and maxImagePixels limit the images that can be read at all.
	maxImageFileBytes = 32 << 20
	maxImagePixels    = 64_000_000
	// maxShownSide and maxShownBytes are limits that every provider accepts. A larger image is scaled down.
	maxShownSide  = 2000
	maxShownBytes = 3 << 20
	jpegQuality   = 85
)

var imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

// readImage returns an image for the model to look at. name is the file's path as the model wrote it.
func readImage(name, mediaType string, file io.Reader) (chat.Result, error) {
	data, err := io.ReadAll(io.LimitReader(file, maxImageFileBytes+1))
	if err != nil {
		return chat.Result{}, err
	}
	if len(data) > maxImageFileBytes {
		return chat.Result{}, fmt.Errorf("%s is over %d MiB; make a smaller copy and read that", name, maxImageFileBytes>>20)
	}
	size, _, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return chat.Result{}, fmt.Errorf("%s is a damaged image: %w", name, err)
	}
	if int64(size.Width)*int64(size.Height) > maxImagePixels {
		return chat.Result{}, fmt.Errorf("%s has %d×%d pixels, which is too many; make a smaller copy and read that", name, size.Width, size.Height)
	}

	text := fmt.Sprintf("%s, %d bytes, %d×%d pixels", mediaType, len(data), size.Width, size.Height)
	if max(size.Width, size.Height) > maxShownSide || len(data) > maxShownBytes {
		original, _, err := image.Decode(bytes.NewReader(data))
		if err != nil {
			return chat.Result{}, fmt.Errorf("%s is a damaged image: %w", name, err)
		}
		var shown image.Point
		mediaType, data, shown, err = shrink(original)
		if err != nil {
			return chat.Result{}, fmt.Errorf("scale %s down: %w", name, err)
		}
		text += fmt.Sprintf(", shown at %d×%d", shown.X, shown.Y)
	}
	return chat.Result{Text: text, Image: &chat.Image{MediaType: mediaType, Base64: base64.StdEncoding.EncodeToString(data)}}, nil
}

// shrink encodes an image within the limits. It prefers PNG, which keeps the text of a screenshot sharp.
func shrink(original image.Image) (mediaType string, data []byte, size image.Point, err error) {
	full := original.Bounds().Size()
	longest := max(full.X, full.Y)
	for side := min(longest, maxShownSide); ; side = side * 3 / 4 {
		size = image.Pt(max(1, full.X*side/longest), max(1, full.Y*side/longest))
		scaled := image.NewRGBA(image.Rectangle{Max: size})
		// JPEG has no transparency, which would turn black.
		draw.Draw(scaled, scaled.Bounds(), image.White, image.Point{}, draw.Src)
		draw.BiLinear.Scale(scaled, scaled.Bounds(), original, original.Bounds(), draw.Over, nil)

		var encoded bytes.Buffer
		encoder := png.Encoder{CompressionLevel: png.BestSpeed}
		if err := encoder.Encode(&encoded, scaled); err != nil {
			return "", nil, size, err
		}
		if encoded.Len() <= maxShownBytes {
			return "image/png", encoded.Bytes(), size, nil
		}
		encoded.Reset()
		if err := jpeg.Encode(&encoded, scaled, &jpeg.Options{Quality: jpegQuality}); err != nil {
			return "", nil, size, err
		}
		if encoded.Len() <= maxShownBytes {
			return "image/jpeg", encoded.Bytes(), size, nil
		}
	}
}
