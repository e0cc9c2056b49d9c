package quickjson

import (
	"bytes"
	"errors"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// UnmarshalObject gives what Kubernetes' decoder does for an unstructured object, in which a whole number is an int64.
func UnmarshalObject(data []byte) (object map[string]any, _ error) {
	err := json.Unmarshal(data, (*unstructured)(&object), Lenient)
	return object, err
}

// UnmarshalPlainObject is [UnmarshalObject], but refuses a repeated key and text that is not UTF-8.
func UnmarshalPlainObject(data []byte) (object map[string]any, _ error) {
	err := json.Unmarshal(data, (*unstructured)(&object))
	return object, err
}

type unstructured map[string]any

func (u *unstructured) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	value, err := readValue(decoder)
	object, isObject := value.(map[string]any)
	if *u = object; err == nil && !isObject && value != nil {
		return errors.New("it is not an object")
	}
	return err
}

func readValue(decoder *jsontext.Decoder) (any, error) {
	if decoder.PeekKind() == jsontext.KindNumber {
		return readNumber(decoder)
	}
	token, err := decoder.ReadToken()
	switch token.Kind() {
	case jsontext.KindString:
		return token.String(), nil
	case jsontext.KindTrue, jsontext.KindFalse:
		return token.Bool(), nil
	case jsontext.KindBeginObject:
		return readFields(decoder)
	case jsontext.KindBeginArray:
		return readItems(decoder)
	default:
		return nil, err
	}
}

func readNumber(decoder *jsontext.Decoder) (any, error) {
	text, err := decoder.ReadValue()
	if err != nil {
		return nil, err
	}
	if !bytes.ContainsRune(text, '.') {
		if whole, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return whole, nil
		}
	}
	return strconv.ParseFloat(string(text), 64)
}

func readFields(decoder *jsontext.Decoder) (any, error) {
	fields := map[string]any{}
	for {
		token, err := decoder.ReadToken()
		if err != nil || token.Kind() == jsontext.KindEndObject {
			return fields, err
		}
		name := token.String()
		if fields[name], err = readValue(decoder); err != nil {
			return nil, err
		}
	}
}

func readItems(decoder *jsontext.Decoder) (any, error) {
	items := []any{}
	for decoder.PeekKind() != jsontext.KindEndArray {
		item, err := readValue(decoder)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := decoder.ReadToken()
	return items, err
}
