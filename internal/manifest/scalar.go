package manifest

import (
	"encoding/json"
	"math"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	nullTag      = "!!null"
	boolTag      = "!!bool"
	stringTag    = "!!str"
	timestampTag = "!!timestamp"
	mergeTag     = "!!merge"
	// jsonNumberTag has a space, so that no YAML spells it by chance.
	jsonNumberTag = "JSON number"
)

// oldBooleans are those of YAML 1.1, which kubectl reads and this parser does not.
var oldBooleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

var (
	decimalInteger = regexp.MustCompile(`^(?:\+|(-))?0*(\d+)$`)
	// signedInside is a number to this parser alone.
	signedInside = regexp.MustCompile(`^0o[-+]`)
)

func (c *converter) scalar(n *yaml.Node) (any, error) {
	if truth, isBoolean := oldBooleans[n.Value]; isBoolean && (n.Style == 0 || n.Tag == boolTag) {
		return truth, nil
	}
	if strings.HasPrefix(n.Tag, "!") && !strings.HasPrefix(n.Tag, "!!") {
		c.warn(n.Line, `a word that starts with "!" is a YAML tag, and is dropped; if it is the value, put it in quotes`)
	}
	var value any
	var err error
	switch n.Tag {
	case stringTag, timestampTag, mergeTag:
		return n.Value, nil
	case jsonNumberTag:
		value, err = strconv.ParseFloat(n.Value, 64)
	default:
		err = n.Decode(&value)
	}
	if err != nil { // It would quote the value, which may be a Secret's.
		return nil, errorAt(n.Line, "the value is no valid %s; correct it, or make it a string in quotes", n.Tag)
	}
	switch value := value.(type) {
	case int:
		if signedInside.MatchString(strings.ReplaceAll(n.Value, "_", "")) {
			return n.Value, nil
		}
		return int64(value), nil
	case uint64:
		return c.integer(strconv.FormatUint(value, 10), n.Line), nil
	case float64:
		if digits := decimalInteger.FindStringSubmatch(strings.ReplaceAll(n.Value, "_", "")); digits != nil && n.Style&yaml.TaggedStyle == 0 {
			return c.integer(digits[1]+digits[2], n.Line), nil
		} else if math.IsInf(value, 0) || math.IsNaN(value) {
			return nil, errorAt(n.Line, "JSON has no number %s; put it in quotes", n.Value)
		} else if value == 0 && n.Tag != jsonNumberTag {
			return 0.0, nil // kubectl reads -0.0 so.
		}
	}
	return value, nil
}

func (c *converter) integer(digits string, line int) any {
	if value, err := strconv.ParseInt(digits, 10, 64); err == nil {
		return value
	}
	c.warn(line, "the hub keeps every digit of this integer, but Kubernetes rounds one past 64 bits; put it in quotes")
	return json.Number(digits)
}
