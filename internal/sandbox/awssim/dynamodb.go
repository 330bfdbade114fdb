package awssim

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const (
	maxItemBytes = 400 << 10
	maxPageBytes = 1 << 20
)

// TableSpec describes a table whose keys are strings.
type TableSpec struct {
	Name      string
	Partition string
	Sort      string
	// Indexes maps each global index to its partition key.
	Indexes map[string]string
}

// Item maps an attribute's name to its type, S or N, and its text.
type Item map[string]map[string]string

func (it Item) size() int {
	size := 0
	for name, value := range it {
		size += len(name) + len(value["S"]) + len(value["N"])
	}
	return size
}

type table struct {
	TableSpec
	items      map[[2]string]Item
	capacities map[[2]string]capacity
}

// CreateTable makes a table.
func (c *Cloud) CreateTable(spec TableSpec) {
	defer c.lock()()
	c.tables[spec.Name] = &table{TableSpec: spec, items: map[[2]string]Item{}, capacities: map[[2]string]capacity{}}
}

// Item returns one item of a table, or nil.
func (c *Cloud) Item(tableName, partition, sort string) Item {
	defer c.lock()()
	return c.tables[tableName].items[[2]string{partition, sort}]
}

// Items returns all of a table's items, in no order.
func (c *Cloud) Items(tableName string) []Item {
	defer c.lock()()
	return slices.Collect(maps.Values(c.tables[tableName].items))
}

func (t *table) keyOf(it Item) ([2]string, *apiError) {
	key := [2]string{it[t.Partition]["S"], it[t.Sort]["S"]}
	if key[0] == "" || key[1] == "" {
		return key, refuse("ValidationException", "The provided key element does not match the schema")
	}
	return key, nil
}

// dynamoInput has the fields of all the simulated DynamoDB calls.
type dynamoInput struct {
	TableName, IndexName                        string
	Key, Item, ExclusiveStartKey                Item
	ConsistentRead                              bool
	ConditionExpression, KeyConditionExpression string
	ExpressionAttributeNames                    map[string]string
	ExpressionAttributeValues                   Item
	ReturnValuesOnConditionCheckFailure         string
}

func dynamoOperations() map[string]operation {
	onTable := func(run func(*table, *request, dynamoInput) ([]byte, *apiError)) operation {
		return operation{
			run: withJSON(func(c *Cloud, r *request, in dynamoInput) ([]byte, *apiError) {
				if c.tables[in.TableName] == nil {
					return nil, refuse("ResourceNotFoundException", "Requested resource not found")
				}
				return run(c.tables[in.TableName], r, in)
			}),
			resource: func(_ *Cloud, r *request) resource {
				var in struct{ TableName, IndexName string }
				_ = json.Unmarshal(r.body, &in)
				if in.IndexName != "" {
					in.TableName += "/index/" + in.IndexName
				}
				return resource{arn: ARN("dynamodb", "table/"+in.TableName)}
			},
		}
	}
	return map[string]operation{"GetItem": onTable((*table).get), "PutItem": onTable((*table).put), "Query": onTable((*table).query)}
}

func (t *table) get(r *request, in dynamoInput) ([]byte, *apiError) {
	key, err := t.keyOf(in.Key)
	if err == nil {
		err = r.spend(readUnits(t.items[key].size()), t.capacityOf(key).reads)
	}
	if err != nil || t.items[key] == nil {
		return []byte("{}"), err
	}
	return mustJSON(map[string]Item{"Item": t.items[key]}), nil
}

var (
	notExists = regexp.MustCompile(`^attribute_not_exists\((#\w+)\)$`)
	equality  = regexp.MustCompile(`^(#\w+) = (:\w+)$`)
)

// predicate compiles the two forms of expression that are simulated.
func (in dynamoInput) predicate(expression string) (attribute string, holds func(Item) bool, err *apiError) {
	names, values := in.ExpressionAttributeNames, in.ExpressionAttributeValues
	if m := notExists.FindStringSubmatch(expression); m != nil && len(names) == 1 && len(values) == 0 && names[m[1]] != "" {
		return "", func(it Item) bool { return it[names[m[1]]] == nil }, nil
	}
	m := equality.FindStringSubmatch(expression)
	if m != nil && len(names) == 1 && len(values) == 1 && names[m[1]] != "" && values[m[2]] != nil {
		return names[m[1]], func(it Item) bool { return maps.Equal(it[names[m[1]]], values[m[2]]) }, nil
	}
	return "", nil, refuse("ValidationException", "an unknown expression, or an unused or undefined name or value: "+expression)
}

func (t *table) put(r *request, in dynamoInput) ([]byte, *apiError) {
	key, err := t.keyOf(in.Item)
	if err != nil {
		return nil, err
	}
	if in.Item.size() > maxItemBytes {
		return nil, refuse("ValidationException", "Item size has exceeded the maximum allowed size")
	}
	for _, attribute := range t.Indexes {
		if value, set := in.Item[attribute]; set && value["S"] == "" {
			return nil, refuse("ValidationException", "A value specified for a secondary index key is not supported")
		}
	}
	// A write whose condition fails costs the same.
	if err := r.spend(writeUnits(max(in.Item.size(), t.items[key].size())), t.capacityOf(key).writes); err != nil {
		return nil, err
	}
	if in.ConditionExpression != "" {
		_, holds, err := in.predicate(in.ConditionExpression)
		if err != nil {
			return nil, err
		}
		if !holds(t.items[key]) {
			refusal := refuse("ConditionalCheckFailedException", "The conditional request failed")
			if in.ReturnValuesOnConditionCheckFailure == "ALL_OLD" {
				refusal.item = t.items[key]
			}
			return nil, refusal
		}
	}
	for _, attribute := range t.Indexes {
		if in.Item[attribute] != nil || t.items[key][attribute] != nil {
			r.units += writeUnits(in.Item.size())
		}
	}
	t.items[key] = in.Item
	return []byte("{}"), nil
}

func (t *table) query(r *request, in dynamoInput) ([]byte, *apiError) {
	attribute, holds, err := in.predicate(in.KeyConditionExpression)
	partition := t.Partition
	if in.IndexName != "" {
		partition = t.Indexes[in.IndexName]
	}
	switch {
	case err != nil:
		return nil, err
	case partition == "" || attribute != partition:
		return nil, refuse("ValidationException", "no such index, or the condition misses its key")
	case in.IndexName != "" && in.ConsistentRead:
		return nil, refuse("ValidationException", "Consistent reads are not supported on global secondary indexes")
	}
	out := struct {
		Items            []Item
		Count            int
		LastEvaluatedKey Item `json:",omitempty"`
	}{Items: []Item{}}
	compare := func(a, b [2]string) int { return cmp.Or(strings.Compare(a[0], b[0]), strings.Compare(a[1], b[1])) }
	start, _ := t.keyOf(in.ExclusiveStartKey)
	size := 0
	for _, key := range slices.SortedFunc(maps.Keys(t.items), compare) {
		if it := t.items[key]; holds(it) && compare(key, start) > 0 {
			out.Items, out.Count = append(out.Items, it), out.Count+1
			if size += it.size(); size >= maxPageBytes {
				out.LastEvaluatedKey = Item{t.Partition: it[t.Partition], t.Sort: it[t.Sort]}
				break
			}
		}
	}
	r.units = readUnits(size)
	return mustJSON(out), nil
}
