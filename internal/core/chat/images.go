package chat

import "slices"

// ImageOmitted stands in for an image that is left out.
const ImageOmitted = "\n[The image is not shown: the model or its API does not take it.]"

// imageID returns the id of a block's image, and whether it has one.
func (b Block) imageID() (id string, hasImage bool) {
	switch {
	case b.Image != nil:
		return b.Image.ID, true
	case b.Result != nil && b.Result.Image != nil:
		return b.Result.CallID, true
	}
	return "", false
}

// ImageIDs returns the ids of a conversation's images, in order.
func ImageIDs(messages []Message) []string {
	var ids []string
	for _, message := range messages {
		for _, block := range message.Blocks {
			if id, hasImage := block.imageID(); hasImage {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// WithoutImages returns a copy of a conversation that has a note in place of each of the given images.
func WithoutImages(messages []Message, ids []string) []Message {
	messages = slices.Clone(messages)
	for i, message := range messages {
		for j, block := range message.Blocks {
			if id, hasImage := block.imageID(); !hasImage || !slices.Contains(ids, id) {
				continue
			}
			messages[i].Blocks = slices.Clone(messages[i].Blocks)
			if block.Result == nil {
				messages[i].Blocks[j] = Block{Text: ImageOmitted}
				continue
			}
			result := *block.Result
			result.Image = nil
			result.Text += ImageOmitted
			messages[i].Blocks[j].Result = &result
		}
	}
	return messages
}
