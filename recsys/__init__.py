"""The recommender itself: records, state, models and ranking. It knows no Kafka, Redis or HTTP."""
