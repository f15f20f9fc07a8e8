// Package picture prepares an image so that every provider's model can be shown it.
package picture

import (
	"bytes"
	"fmt"
	"image"
	_ "image/gif" // Registers the format.
	"image/jpeg"
	"image/png"
	"slices"

	"golang.org/x/image/draw"
	_ "golang.org/x/image/webp" // Registers the format.
)

const (
	// MaxFileBytes and maxPixels limit the images that can be read at all.
	MaxFileBytes = 32 << 20
	maxPixels    = 64_000_000
	// maxShownSide is a limit that every provider accepts.
	maxShownSide = 2000
	// MaxShownBytes is one too.
	MaxShownBytes = 3 << 20

	jpegQuality = 85
)

// IsImage reports whether a media type is that of an image which models take.
func IsImage(mediaType string) bool {
	return slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, mediaType)
}

// Shown is an image as a model gets it.
type Shown struct {
	MediaType string
	Data      []byte
	// Original is the size of the image as it was, and Size as it is now.
	Original, Size image.Point
}

// Fit returns an image as it is if that is within the limits and maxBytes, and otherwise scales it down.
// Its error continues a sentence that starts with the image's name.
func Fit(data []byte, mediaType string, maxBytes int) (Shown, error) {
	if len(data) > MaxFileBytes {
		return Shown{}, fmt.Errorf("is over %d MiB; make a smaller copy and use that", MaxFileBytes>>20)
	}
	config, _, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return Shown{}, fmt.Errorf("is a damaged image: %w", err)
	}
	size := image.Pt(config.Width, config.Height)
	if int64(size.X)*int64(size.Y) > maxPixels {
		return Shown{}, fmt.Errorf("has %d×%d pixels, which is too many; make a smaller copy and use that", size.X, size.Y)
	}

	shown := Shown{MediaType: mediaType, Data: data, Original: size, Size: size}
	if max(size.X, size.Y) <= maxShownSide && len(data) <= maxBytes {
		return shown, nil
	}
	original, _, err := image.Decode(bytes.NewReader(data))
	if err != nil {
		return Shown{}, fmt.Errorf("is a damaged image: %w", err)
	}
	if shown.MediaType, shown.Data, shown.Size, err = shrink(original, maxBytes); err != nil {
		return Shown{}, fmt.Errorf("cannot be scaled down: %w", err)
	}
	return shown, nil
}

// shrink encodes an image within the limits. It prefers PNG, which keeps the text of a screenshot sharp.
func shrink(original image.Image, maxBytes int) (mediaType string, data []byte, size image.Point, err error) {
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
		if encoded.Len() <= maxBytes {
			return "image/png", encoded.Bytes(), size, nil
		}
		encoded.Reset()
		if err := jpeg.Encode(&encoded, scaled, &jpeg.Options{Quality: jpegQuality}); err != nil {
			return "", nil, size, err
		}
		if encoded.Len() <= maxBytes {
			return "image/jpeg", encoded.Bytes(), size, nil
		}
	}
}
