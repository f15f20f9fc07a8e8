package chat

import "slices"

// ImageOmitted is added to a result's text when its image is left out.
const ImageOmitted = "\n[The image is not shown: the model or its API does not take it.]"

// CallsWithImages returns the ids of the calls whose results hold an image, in order.
func CallsWithImages(messages []Message) []string {
	var ids []string
	for _, message := range messages {
		for _, block := range message.Blocks {
			if block.Result != nil && block.Result.Image != nil {
				ids = append(ids, block.Result.CallID)
			}
		}
	}
	return ids
}

// WithoutImages returns a copy of a conversation in which the results of the given calls have a note in place of their images.
func WithoutImages(messages []Message, callIDs []string) []Message {
	messages = slices.Clone(messages)
	for i, message := range messages {
		for j, block := range message.Blocks {
			if block.Result == nil || block.Result.Image == nil || !slices.Contains(callIDs, block.Result.CallID) {
				continue
			}
			result := *block.Result
			result.Image = nil
			result.Text += ImageOmitted
			messages[i].Blocks = slices.Clone(messages[i].Blocks)
			messages[i].Blocks[j].Result = &result
		}
	}
	return messages
}
