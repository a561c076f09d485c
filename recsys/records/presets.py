"""Mappings for the events of other systems."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    # Track calls of the ecommerce spec, version 2.
    "segment": {
        "user": "userId",
        "guest": "anonymousId",
        "merge": True,
        "item": [
            "properties.product_id",
            "properties.products[].product_id",
            "properties.sku",
            "properties.products[].sku",
        ],
        "type": "event",
        "time": ["timestamp", "originalTimestamp"],
        "rating": "properties.rating",
        "id": "messageId",
        "other_types": "skip",
        "types": {
            "Product List Viewed": "impression",
            "Product Clicked": "click",
            "Product Viewed": "view",
            "Product Added": "cart",
            "Product Added to Wishlist": "like",
            "Wishlist Product Added to Cart": "cart",
            "Product Shared": "like",
            "Product Reviewed": "rate",
            "Order Completed": "purchase",
            "Order Refunded": "refund",
            "Order Cancelled": "refund",
        },
    },
    # A Measurement Protocol request, or a row of the BigQuery export.
    "ga4": {
        "user": "user_id",
        "guest": ["client_id", "app_instance_id", "user_pseudo_id"],
        "merge": True,
        "item": ["events[].params.items[].item_id", "items[].item_id"],
        "type": ["events[].name", "event_name"],
        "time": ["events[].timestamp_micros", "timestamp_micros", "event_timestamp"],
        "id": ["events[].params.transaction_id", "ecommerce.transaction_id"],
        "empty": ["(not set)"],
        "other_types": "skip",
        "types": {
            "view_item_list": "impression",
            "select_item": "click",
            "view_item": "view",
            "add_to_wishlist": "like",
            "add_to_cart": "cart",
            "purchase": "purchase",
            "refund": "refund",
        },
    },
    # A PutEvents request, or a row of an interactions file. Its types are the sender's own.
    "personalize": {
        "user": ["userId", "USER_ID"],
        "guest": "sessionId",
        "merge": True,
        "item": ["eventList[].itemId", "ITEM_ID"],
        "type": ["eventList[].eventType", "EVENT_TYPE"],
        "time": ["eventList[].sentAt", "TIMESTAMP"],
        "id": "eventList[].eventId",
        "request": ["eventList[].recommendationId", "RECOMMENDATION_ID"],
    },
}
